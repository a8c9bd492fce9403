//go:build external

package repair

const byteStride = 1
