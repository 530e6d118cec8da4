//go:build !unix

package socket

func segmentSize(int) int { return assumedMSS }
