package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
)

// Charts are drawn in a square of this size, which the page stretches.
const chartSize = 100.0

// A period is a stretch of time that ends now.
type period struct {
	Name   string
	length time.Duration
}

func periods() []period {
	return []period{{"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", 24 * time.Hour}, {"7d", 7 * 24 * time.Hour}, {"30d", 30 * 24 * time.Hour}}
}

// period returns the one that the address asks for, or else the first.
func (r *request) period() period {
	all := periods()
	return all[max(0, slices.IndexFunc(all, func(p period) bool { return p.Name == r.field("period") }))]
}

// traffic is the three charts of a period.
type traffic struct {
	Period  period
	Periods []period
	Address string // of the page that shows it
	Partial bool
	Charts  []chart
	rollups audit.Rollups
}

type chart struct {
	Title, Figure, Note string
	Top, From           string // the axes' labels
	Series              []series
	Columns             []column
}

type series struct{ Name, Class, Path string }

// A column is one bucket's share of a chart, and says its values when pointed at.
type column struct{ X, Width, Label string }

func (r *request) traffic(address string, q admin.RollupQuery) (*traffic, error) {
	t := &traffic{Period: r.period(), Periods: periods(), Address: address}
	q.Until = r.admin.Now()
	q.Since = q.Until.Add(-t.Period.length)
	var err error
	if t.rollups, err = r.admin.Rollups(r.ctx, r.operator, q); err != nil {
		return nil, err
	}
	buckets := t.rollups.Buckets
	t.Partial, t.Charts = t.rollups.Partial, []chart{callsChart(buckets), errorsChart(buckets), latencyChart(buckets)}
	for i := range t.Charts {
		t.Charts[i].From = t.Period.Name + " ago"
	}
	return t, nil
}

func callsChart(buckets []audit.Bucket) chart {
	sum := total(buckets)
	calls := values(buckets, func(s audit.Stats) float64 { return float64(s.Calls) })
	sent := values(buckets, func(s audit.Stats) float64 { return float64(s.Calls - s.Refusals) })
	top := ceiling(calls)
	return chart{
		Title: "Calls", Figure: number(sum.Calls), Note: refusals(sum), Top: number(int(top)),
		Series: []series{{"refused", "bars refused", bars(calls, top)}, {"sent", "bars sent", bars(sent, top)}},
		Columns: columns(buckets, func(s audit.Stats) string {
			return count(s.Calls, "call") + ", " + refusals(s)
		}),
	}
}

func refusals(s audit.Stats) string {
	if s.Faults > 0 {
		return fmt.Sprintf("%s refused, %s by the gateway's fault", number(s.Refusals), number(s.Faults))
	}
	return number(s.Refusals) + " refused"
}

func errorsChart(buckets []audit.Bucket) chart {
	sum := total(buckets)
	failures := values(buckets, func(s audit.Stats) float64 { return float64(s.Errors) })
	top := ceiling(failures)
	return chart{
		Title: "Errors", Figure: number(sum.Errors), Note: fmt.Sprintf("%.1f%% of calls", 100*float64(sum.Errors)/float64(max(sum.Calls, 1))),
		Top: number(int(top)), Series: []series{{"errors", "bars errors", bars(failures, top)}},
		Columns: columns(buckets, func(s audit.Stats) string { return count(s.Errors, "error") }),
	}
}

func latencyChart(buckets []audit.Bucket) chart {
	sum := total(buckets)
	median := values(buckets, func(s audit.Stats) float64 { return percentile(s, 50) })
	slow := values(buckets, func(s audit.Stats) float64 { return percentile(s, 95) })
	top := ceiling(slow)
	return chart{
		Title: "Latency", Figure: millis(percentile(sum, 50)), Note: "median · p95 " + millis(percentile(sum, 95)), Top: millis(top),
		Series: []series{{"p95", "line slow", line(slow, top)}, {"median", "line median", line(median, top)}},
		Columns: columns(buckets, func(s audit.Stats) string {
			return fmt.Sprintf("median %s, p95 %s", millis(percentile(s, 50)), millis(percentile(s, 95)))
		}),
	}
}

func percentile(s audit.Stats, p float64) float64 {
	return float64(s.Percentile(p)) / float64(time.Millisecond)
}

func total(buckets []audit.Bucket) (sum audit.Stats) {
	for _, b := range buckets {
		sum = sum.Plus(b.Total)
	}
	return sum
}

func values(buckets []audit.Bucket, of func(audit.Stats) float64) []float64 {
	all := make([]float64, len(buckets))
	for i, b := range buckets {
		all[i] = of(b.Total)
	}
	return all
}

// ceiling returns a round whole number that no value exceeds.
func ceiling(values []float64) float64 {
	highest := slices.Max(append([]float64{1}, values...))
	unit := math.Pow(10, math.Floor(math.Log10(highest)))
	return math.Ceil(highest/unit) * unit
}

func bars(values []float64, top float64) string {
	var path strings.Builder
	width := chartSize / float64(len(values))
	for i, value := range values {
		if value > 0 {
			// One error among thousands must still show.
			fmt.Fprintf(&path, "M%.2f %.0fv-%.1fh%.2fV%.0fz", (float64(i)+0.14)*width, chartSize, max(2, chartSize*value/top), 0.72*width, chartSize)
		}
	}
	return path.String()
}

// line breaks where a bucket has no value. A lone value is a dot.
func line(values []float64, top float64) string {
	var path strings.Builder
	width := chartSize / float64(len(values))
	for i, value := range values {
		if value == 0 {
			continue
		}
		point := fmt.Sprintf("%.2f %.1f", (float64(i)+0.5)*width, chartSize*(1-value/top))
		if i == 0 || values[i-1] == 0 {
			path.WriteString("M" + point + "h0.01")
		} else {
			path.WriteString("L" + point)
		}
	}
	return path.String()
}

func columns(buckets []audit.Bucket, describe func(audit.Stats) string) (all []column) {
	width := chartSize / float64(len(buckets))
	for i, b := range buckets {
		if b.Total.Calls > 0 {
			label := b.Start.UTC().Format("2 Jan 15:04 UTC: ") + describe(b.Total)
			all = append(all, column{fmt.Sprintf("%.2f", float64(i)*width), fmt.Sprintf("%.2f", width), label})
		}
	}
	return all
}

// A spark is the sparkline of one server's traffic.
type spark struct {
	Stats         audit.Stats
	P95           float64
	Calls, Errors string // paths
}

func (t *traffic) spark(server string) (s spark) {
	var calls, failures []float64
	for _, b := range t.rollups.Trends {
		sum := b.Servers[server]
		s.Stats, calls, failures = s.Stats.Plus(sum), append(calls, float64(sum.Calls)), append(failures, float64(sum.Errors))
	}
	top := ceiling(calls)
	s.P95, s.Calls, s.Errors = percentile(s.Stats, 95), bars(calls, top), bars(failures, top)
	return s
}
