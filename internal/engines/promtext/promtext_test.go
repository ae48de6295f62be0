package promtext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

func everything([]byte) bool { return true }

func read(t testing.TB, r io.Reader) (series []string) {
	t.Helper()
	err := Scan(r, everything, func(p Point) { series = append(series, fmt.Sprintf("%s %q %g", p.Name, p.Label("l"), p.Value)) })
	if err != nil {
		t.Fatal(err)
	}
	return series
}

func TestBadLinesCostOnlyThemselves(t *testing.T) {
	for _, bad := range []string{
		"x NaN", "x nan", "x -nan", "x +Inf", "x -inf", "x 1e999", "x", "x{", `x{l="a} 1`, `x{l=a} 1`, `x{l="a"}`, "x.5", "x-1",
		"x one", "# x 1", "<html>", "\x00\xff", `x{l="` + strings.Repeat("y 1 ", maxLine) + `"} 1`,
	} {
		got := read(t, strings.NewReader("a 1\n"+bad+"\nb 2\n"))
		if want := []string{`a "" 1`, `b "" 2`}; !slices.Equal(got, want) {
			t.Errorf("around %.30q: read %q", bad, got)
		}
	}
}

func TestEveryFormOfAPage(t *testing.T) {
	page := "# HELP a:b x\n a:b { ll=\"no\" , l = \"}, \\\"\\\\n\\n\", } 1.5e+06 17\r\nc{}\t-2 # {id=\"1\"} 3\nd 3"
	quoted, _ := json.Marshal(page)
	want := []string{`a:b "}, \"\\n\n" 1.5e+06`, `c "" -2`, `d "" 3`}
	for name, r := range map[string]io.Reader{
		"plain":        strings.NewReader(page),
		"byte by byte": iotest.OneByteReader(strings.NewReader(page)),
		"JSON string":  bytes.NewReader(quoted),
	} {
		if got := read(t, r); !slices.Equal(got, want) {
			t.Errorf("%s: read %q, want %q", name, got, want)
		}
	}
}

func TestValueCutByAFailedReadIsNotUsed(t *testing.T) {
	var values []float64
	r := io.MultiReader(strings.NewReader("a 1\nb 12"), iotest.ErrReader(io.ErrUnexpectedEOF))
	err := Scan(r, everything, func(p Point) { values = append(values, p.Value) })
	if !errors.Is(err, io.ErrUnexpectedEOF) || !slices.Equal(values, []float64{1}) {
		t.Errorf("read %v, %v", values, err)
	}
}

// reference is what Prometheus's own parser makes of a page without histograms.
func reference(page string) (series []string, err error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	for name, family := range families {
		for _, m := range family.GetMetric() {
			label := ""
			for _, pair := range m.GetLabel() {
				if pair.GetName() == "l" {
					label = pair.GetValue()
				}
			}
			if v := m.GetUntyped().GetValue(); !math.IsNaN(v) && !math.IsInf(v, 0) {
				series = append(series, fmt.Sprintf("%s %q %g", name, label, v))
			}
		}
	}
	slices.Sort(series)
	return series, err
}

func TestAgreesWithTheReferenceParser(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	text := rapid.StringOf(rapid.RuneFrom([]rune("l=\"\\\n{},# né模")))
	rapid.Check(t, func(rt *rapid.T) {
		var page strings.Builder
		for range rapid.IntRange(0, 10).Draw(rt, "lines") {
			page.WriteString(rapid.StringMatching(`[a-z][a-z_:0-9]{0,8}`).Draw(rt, "name") + "{")
			for _, key := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"l", "ll", "al"}), rapid.ID).Draw(rt, "keys") {
				fmt.Fprintf(&page, `%s="%s",`, key, escape.Replace(text.Draw(rt, "value")))
			}
			fmt.Fprintf(&page, "} %g\n", rapid.Float64().Draw(rt, "number"))
		}
		want, err := reference(page.String())
		got := read(t, strings.NewReader(page.String()))
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			rt.Errorf("read %q, the reference %q, %v", got, want, err)
		}
	})
}

func FuzzScan(f *testing.F) {
	for _, seed := range []string{"a 1\n", "a{l=\"\\\"x\",b=\"\"} 1e3 5\nb NaN\n", `"a 1\n"`, "a{l=\"\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, page string) {
		_ = Scan(strings.NewReader(page), everything, func(p Point) {
			if p.Label("l"); p.Name == "" || math.IsNaN(p.Value) || math.IsInf(p.Value, 0) {
				t.Errorf("read %+v", p)
			}
		})
	})
}

// BenchmarkPage reads 2 MB, most of it buckets, as a server with many ranks sends.
func BenchmarkPage(b *testing.B) {
	var page bytes.Buffer
	for rank := 0; page.Len() < 2e6; rank++ {
		fmt.Fprintf(&page, "vllm:generation_tokens_total{engine=\"%d\",model_name=\"Qwen/Qwen3-32B\"} 123456.0\n", rank)
		for le := range 30 {
			fmt.Fprintf(&page, "vllm:e2e_request_latency_seconds_bucket{engine=\"%d\",le=\"%d.0\",model_name=\"Qwen/Qwen3-32B\"} 42.0\n", rank, le)
		}
	}
	b.Run("promtext", func(b *testing.B) {
		b.SetBytes(int64(page.Len()))
		for b.Loop() {
			want := func(name []byte) bool { return string(name) == "vllm:generation_tokens_total" }
			if err := Scan(bytes.NewReader(page.Bytes()), want, func(p Point) { p.Label("model_name") }); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("expfmt", func(b *testing.B) {
		b.SetBytes(int64(page.Len()))
		for b.Loop() {
			parser := expfmt.NewTextParser(model.LegacyValidation)
			if _, err := parser.TextToMetricFamilies(bytes.NewReader(page.Bytes())); err != nil {
				b.Fatal(err)
			}
		}
	})
}
