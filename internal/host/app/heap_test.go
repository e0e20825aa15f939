package app

import "testing"

func TestHeapGrowsByAboutTheSameAmountAtAnySize(t *testing.T) {
	for megabytes, want := range map[uint64]int{0: 300, 4: 300, 12: 100, 24: 50, 48: 25, 1000: 25} {
		if got := (HeapPace{12 << 20, 25}).percent(megabytes << 20); got != want {
			t.Errorf("with %d MiB live, the percentage is %d, want %d", megabytes, got, want)
		}
	}
}
