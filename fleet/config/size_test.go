package config_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// manyFleets returns a config of n fleets, each with 25 keys.
func manyFleets(n int) string {
	var text strings.Builder
	text.WriteString(head + "fleets:\n")
	for i := range n {
		fmt.Fprintf(&text, "- id: f%d\n  aws: {image: i, region: r}\n  labels:\n", i)
		for label := range 20 {
			fmt.Fprintf(&text, "    l%d: v\n", label)
		}
	}
	return text.String()
}

func TestThousandsOfFleetsLoad(t *testing.T) {
	comments := strings.Repeat("# - one, two: [three], {four}\n", 50_000)
	equal(t, len(mustParse(t, comments+manyFleets(4500)).Fleets), 4500)
}

func TestCrowdedFileIsRefusedBeforeItIsParsed(t *testing.T) {
	for name, parts := range map[string][2]string{
		"list":                    {"x: [", "a,"},
		"set":                     {"x: {", "a,"},
		"lines":                   {"x:\n", "-\n"},
		"keys":                    {"", "a:\n"},
		"explicit keys":           {"", "?\n"},
		"nested lists":            {"x:\n", "- - - - - -\n"},
		"JSON":                    {`{"x": [`, "1,"},
		"comments apart":          {"", "#\n\n"},
		"behind a quote":          {"x: ['\n#',", "a,"},
		"behind a line separator": {"#\u2028x: [", "a,"},
		"next-line breaks":        {"x:\n", "-\u0085"},
	} {
		t.Run(name, func(t *testing.T) {
			text := parts[0] + strings.Repeat(parts[1], 4_000_000/len(parts[1]))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := parse(text)
			runtime.ReadMemStats(&after)
			wantProblems(t, err, "more than about 250000 keys and values")
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
				t.Errorf("refusing it took %d MiB", allocated>>20)
			}
		})
	}
}

func TestReloadReadsNoFileThatHasGrownOutOfProportion(t *testing.T) {
	running(t, head+oneFleet, func(t *testing.T, p *process) {
		p.edit(manyFleets(1500))
		equal(t, len(p.Config().Fleets), 1)
		equal(t, strings.Contains(p.Status().Error, "restart the manager"), true)
		for _, n := range []int{900, 1500} {
			p.edit(manyFleets(n))
			equal(t, len(p.Config().Fleets), n)
		}
	})
}
