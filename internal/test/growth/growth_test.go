//go:build unix

package growth

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"mcpgate/internal/test/assert"
)

// An operation is a row of the table.
type operation struct {
	name string
	// prepare does what is not measured, and returns what is. That runs several times.
	prepare func(*fixture) func()
}

// operations is added to by each file's init.
var operations []operation

// A cost is that of one run of an operation.
type cost struct {
	processor    time.Duration // of the gateway, its store and its client together
	allocated    float64       // bytes
	kept         float64       // bytes by which all the runs together left the heap larger
	replyBytes   float64
	largestReply float64
	storeOps     float64
}

// pause comes before each run, so that every timed cache has lapsed.
const pause = 7 * time.Second

// BenchmarkGrowth builds one size after the other, so that the larger heap does not slow the smaller's collections.
// -bench 'Growth//agents' selects operations by name.
func BenchmarkGrowth(b *testing.B) {
	costs := make([][2]*cost, len(operations))
	for size, name := range []string{"tenth", "full"} {
		b.Run(name, func(parent *testing.B) {
			f := newFixture(parent, [2]int{1, 10}[size])
			for i, op := range operations {
				parent.Run(op.name, func(b *testing.B) {
					f.TB = b
					defer func() { f.TB = parent }()
					costs[i][size] = f.measure(b, op.prepare(f))
				})
			}
		})
	}
	printTable(b, costs)
}

// measure leaves out the first run, which fills the caches.
func (f *fixture) measure(b *testing.B, run func()) *cost {
	empty := liveHeap()
	f.Clock.Advance(pause)
	run()
	f.ResetCounts()
	f.replyBytes, f.largestReply, f.commandTime = 0, 0, 0
	before, began := liveHeap(), processorTime(b)
	for b.Loop() {
		f.Clock.Advance(pause)
		run()
	}
	reads, writes := f.Counts()
	used := processorTime(b) - began + f.commandTime
	f.upstream.Reset()
	after, runs := liveHeap(), float64(b.N)
	return &cost{
		processor: used / time.Duration(b.N), allocated: float64(after.TotalAlloc-before.TotalAlloc) / runs,
		kept:       max(0, float64(after.HeapAlloc)-float64(empty.HeapAlloc)),
		replyBytes: float64(f.replyBytes) / runs, largestReply: float64(f.largestReply), storeOps: float64(reads+writes) / runs,
	}
}

func liveHeap() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	assert.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func printTable(b *testing.B, costs [][2]*cost) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nat a tenth, at the full size, ratio\tprocessor, ms\t\t\tallocated, MB\t\t\treplies, KB\t\t\tstore operations\t\t\tlargest reply, KB\tkept, MB")
	for i, pair := range costs {
		tenth, full := pair[0], pair[1]
		if tenth == nil || full == nil {
			continue
		}
		both := func(format string, tenth, full float64) string {
			if tenth == 0 {
				return fmt.Sprintf("0\t"+format+"\t", full)
			}
			return fmt.Sprintf(format+"\t"+format+"\tx%.1f", tenth, full, full/tenth)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%.0f\t%.0f\n", operations[i].name,
			both("%.1f", tenth.processor.Seconds()*1e3, full.processor.Seconds()*1e3), both("%.1f", tenth.allocated/1e6, full.allocated/1e6),
			both("%.0f", tenth.replyBytes/1e3, full.replyBytes/1e3), both("%.0f", tenth.storeOps, full.storeOps), full.largestReply/1e3, full.kept/1e6)
	}
	assert.NoError(b, table.Flush())
}
