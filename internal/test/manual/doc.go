// Package manual checks the references between the manual's pages, and from the code to them.
package manual
