// Package architecture tests that the source keeps the shape that docs/architecture.md describes.
package architecture
