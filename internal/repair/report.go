package repair

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Problem is a kind of finding.
type Problem string

// The problems. Scripts match on these names.
const (
	DamagedBytes Problem = "damaged-bytes"
	LostMessages Problem = "lost-messages"
	WrongIndex   Problem = "wrong-index"
	WrongParity  Problem = "wrong-parity"
	LostChanges  Problem = "lost-changes"
	Undeclared   Problem = "undeclared-queue"
	NoMetadata   Problem = "no-metadata"
)

// Finding is one thing that is not sound.
type Finding struct {
	Problem Problem `json:"problem"`
	Identity
	// File is within the data directory. Offset and Bytes place damage in it.
	File   string `json:"file,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
	// Count messages are lost, from First to Last, each written lane:number.
	First string `json:"first,omitempty"`
	Last  string `json:"last,omitempty"`
	Count uint64 `json:"count,omitempty"`
	// Mendable says that parity or a second copy has the damaged bytes.
	Mendable bool `json:"mendable,omitempty"`
	// Heals says that the log is a replica, which repair leaves to its peers.
	Heals bool `json:"heals,omitempty"`
	// Action is what repair did about it, or would do.
	Action string `json:"action,omitempty"`
}

func (f Finding) String() string {
	var what string
	switch f.Problem {
	case DamagedBytes:
		what = fmt.Sprintf("%d damaged bytes at offset %d of %s", f.Bytes, f.Offset, f.File)
		if f.Bytes == 0 {
			what = fmt.Sprintf("%s is missing from offset %d on", f.File, f.Offset)
		}
		if f.Mendable {
			what += ", with nothing lost"
		}
	case LostMessages:
		what = Count(f.Count, "message") + " lost"
		if f.Heals {
			what = Count(f.Count, "message") + " missing from this copy"
		}
		if f.First == "" {
			what += ", at its end"
		} else {
			what += fmt.Sprintf(", from %s to %s", f.First, f.Last)
		}
	case LostChanges:
		what = "changes are lost from both of its copies"
	case WrongIndex, WrongParity:
		what = f.File + " does not match its segment"
	case Undeclared:
		what = f.Directory + " is not declared in the metadata"
	case NoMetadata:
		what = "it is missing or empty"
	}
	if f.Action != "" {
		what += "; " + f.Action
	}
	return f.Identity.String() + ": " + what
}

// Cut is bytes at the end of a log that do not verify, and were not known to be synced.
type Cut struct {
	Identity
	File   string `json:"file"`
	Offset int64  `json:"offset"`
}

func (c Cut) String() string {
	return fmt.Sprintf("%s: the write at offset %d of %s was torn by a crash or damaged just after it; opening the log moves it to the quarantine", c.Identity, c.Offset, c.File)
}

// Report is the outcome of Verify, Repair or RebuildIndex.
type Report struct {
	Queues   int   `json:"queues"`
	Segments int   `json:"segments"`
	Bytes    int64 `json:"bytes"`
	// Messages counts the live ones that are intact, and Lost those that are not.
	Messages uint64 `json:"messages"`
	// History counts the intact ones that have left their queues, and are kept.
	History  uint64    `json:"history,omitempty"`
	Lost     uint64    `json:"lost"`
	Findings []Finding `json:"findings"`
	// Cuts are the logs' last writes that a crash may have torn. Opening a log moves them to the quarantine.
	Cuts []Cut `json:"cuts,omitempty"`
	// Replicas are the replicated logs, sound or not.
	Replicas []Replica `json:"replicas,omitempty"`
}

// Sound reports whether nothing was found.
func (r *Report) Sound() bool { return len(r.Findings) == 0 }

// LosesChanges reports whether the metadata is not all that it was.
func (r *Report) LosesChanges() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Problem == LostChanges || f.Problem == NoMetadata })
}

// Healing counts the findings that are left to a replica's peers, and the messages among Lost that they explain.
func (r *Report) Healing() (findings int, messages uint64) {
	for _, f := range r.Findings {
		if f.Heals {
			findings++
			messages += f.Count
		}
	}
	return findings, messages
}

func merge(parts []Report) Report {
	total := Report{Findings: []Finding{}}
	for _, part := range parts {
		total.Queues += part.Queues
		total.Segments += part.Segments
		total.Bytes += part.Bytes
		total.Messages += part.Messages
		total.History += part.History
		total.Lost += part.Lost
		total.Findings = append(total.Findings, part.Findings...)
		total.Cuts = append(total.Cuts, part.Cuts...)
		total.Replicas = append(total.Replicas, part.Replicas...)
	}
	return total
}

// Totals says in one line how much was read.
func (r *Report) Totals() string {
	return strings.Join([]string{Count(r.Queues, "queue"), Count(r.Segments, "segment"), humanize.IBytes(uint64(r.Bytes)), Count(r.Messages, "message")}, ", ")
}

// Count writes a number and its noun, such as "1 queue" or "2 queues".
func Count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
