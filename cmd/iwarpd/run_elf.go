package main

import (
	"debug/elf"
	"os"
	"slices"
)

// preloadObstacle says why the dynamic linker will not preload into a program, if that is so.
func preloadObstacle(program string) string {
	if info, err := os.Stat(program); err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 {
		return "is set-user-ID or set-group-ID"
	}
	file, err := elf.Open(program)
	if err != nil {
		return "" // a script
	}
	defer file.Close()
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "is linked statically"
	}
	return ""
}
