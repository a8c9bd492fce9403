//go:build !external

package repair

// byteStride is shorter than a record, so the sample still hits every one.
const byteStride = 53
