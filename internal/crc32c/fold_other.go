//go:build !amd64 || race

package crc32c

// The race detector cannot see into assembly, so its builds come here too.

func foldable(int) int { return 0 }
func isShort(int) bool { return false }

func fold(uint32, *byte, int) uint32            { panic("unreachable") }
func foldCopy(uint32, *byte, int, *byte) uint32 { panic("unreachable") }
func short(uint32, []byte) uint32               { panic("unreachable") }
