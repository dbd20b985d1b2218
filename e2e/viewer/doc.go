// Package viewer tests the viewer in a real browser, and annotate against objdump. Its tests have the build tag e2e.
package viewer
