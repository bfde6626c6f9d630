package limit

import (
	"debug/elf"
	"os"

	"golang.org/x/sys/unix"
)

// ReleaseCode takes the program's own pages out of its resident memory. The initializers of libraries that most tasks never call,
// such as the clouds' SDKs, have touched tens of megabytes of them. The kernel maps again those that are used.
func ReleaseCode() {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	// A position-independent program is not at the addresses in its headers.
	if program.Type != elf.ET_EXEC {
		return
	}
	page := uint64(os.Getpagesize())
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			start, end := (segment.Vaddr+page-1)/page*page, (segment.Vaddr+segment.Filesz)/page*page
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(max(end, start)-start), unix.MADV_DONTNEED) // only advice
		}
	}
}
