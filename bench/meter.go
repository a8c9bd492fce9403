package bench

import "github.com/warrenmq/warren/bench/internal/process"

// Cost is what a process used during a run. Peaks are of samples taken ten times
// a second. Resident memory includes mapped files; anonymous memory does not.
type Cost struct {
	PID                int     `json:"pid"`
	CPUSeconds         float64 `json:"cpu_seconds"`
	AnonymousBytes     uint64  `json:"anonymous_bytes"`
	ResidentBytes      uint64  `json:"resident_bytes"`
	PeakAnonymousBytes uint64  `json:"peak_anonymous_bytes"`
	PeakResidentBytes  uint64  `json:"peak_resident_bytes"`
}

// meter follows one process. A nil meter stands for one that cannot be read.
type meter struct {
	cost      Cost
	cpuBefore float64
}

func newMeter(pid int) (*meter, error) {
	usage, err := process.Read(pid)
	if err != nil {
		return nil, err
	}
	return &meter{cost: Cost{PID: pid}, cpuBefore: usage.CPUSeconds}, nil
}

func (m *meter) sample() {
	if m == nil {
		return
	}
	usage, err := process.Read(m.cost.PID)
	if err != nil {
		return // It has gone, which the run will report.
	}
	m.cost.CPUSeconds = usage.CPUSeconds - m.cpuBefore
	m.cost.AnonymousBytes, m.cost.ResidentBytes = usage.AnonymousBytes, usage.ResidentBytes
	m.cost.PeakAnonymousBytes = max(m.cost.PeakAnonymousBytes, usage.AnonymousBytes)
	m.cost.PeakResidentBytes = max(m.cost.PeakResidentBytes, usage.ResidentBytes)
}

func (m *meter) total() *Cost {
	if m == nil {
		return nil
	}
	return &m.cost
}
