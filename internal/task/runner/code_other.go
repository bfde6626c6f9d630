//go:build !linux

package runner

func releaseCode() {}
