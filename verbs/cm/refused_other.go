//go:build !windows

package cm

import "syscall"

const errnoRefused = syscall.ECONNREFUSED
