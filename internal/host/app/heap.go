package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A HeapPace lets the heap grow by about Growth bytes between collections. By default it may double, which means
// very many collections of a small heap, and twice the memory once large catalogs are loaded.
// A memory limit would do the same, but would thrash on a result that takes the heap over it.
type HeapPace struct {
	Growth uint64
	// LeastPercent keeps the collector's work on a large heap in proportion to what is allocated.
	LeastPercent uint64
}

// Apply sets the pace for the rest of the process's life, unless GOGC is set.
func (p HeapPace) Apply() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(p.percent(live[0].Value.Uint64()))
	runtime.AddCleanup(new([32]byte), HeapPace.Apply, p) // after the next collection
}

func (p HeapPace) percent(live uint64) int {
	const leastHeap = 4 << 20 // Go scales it by the percentage too.
	return int(max(100*p.Growth/max(live, leastHeap), p.LeastPercent))
}
