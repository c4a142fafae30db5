// Package examples applies the root modules under examples/ to sandboxes.
package examples
