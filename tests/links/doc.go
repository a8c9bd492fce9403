// Package links tests shovels, and links of any kind under failure, on real processes.
package links
