//go:build !linux

package limit

// ReleaseCode does nothing outside Linux.
func ReleaseCode() {}
