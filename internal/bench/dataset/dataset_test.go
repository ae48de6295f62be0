package dataset

import (
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

var clean = map[string]string{
	"a.json": `[
 {"id": 1, "conversations": [{"from": "gpt", "value": "Hi"}, {"from": "human", "value": "Café, \"please\""}, {"from": "gpt", "value": "Yes"}, {"from": "human", "value": "More"}]},
 {"conversations": [{"from": "human", "value": "Two; three"}]}
]
`,
	"a.jsonl":      `{"prompt": "Café, \"please\""}` + "\n" + `{"messages": [{"role": "user", "content": [{"type": "text", "text": "Two; three"}]}, {"role": "assistant", "content": "No"}]}` + "\n",
	"capitals.txt": `{"Prompt": "Café, \"please\""}` + "\n" + `{"MESSAGES": [{"Role": " User ", "Content": "Two; three"}]}`,
	"a.csv":        "id,prompt\n1,\"Café, \"\"please\"\"\"\n2,Two; three\n",
	"excel.CSV":    "sep=;\nMy prompts;\n;\nID; Prompt \n1;\"Café, \"\"please\"\"\"\n;\n2;\"Two; three\";\n",
	"a.tsv":        "PROMPT\tn\n\"Café, \"\"please\"\"\"\t1\nTwo; three\t2\n",
	"one.csv":      "prompt\n\"Café, \"\"please\"\"\"\nTwo; three\n",
	"a.txt":        "Café, \"please\"\nTwo; three\n",
}

func texts(s Sample) (all []string) {
	for _, p := range s.Prompts {
		all = append(all, p[len(p)-1].Content)
	}
	return all
}

func TestFilesAsPeopleSaveThemGiveTheSamePrompts(t *testing.T) {
	utf16 := func(order unicode.Endianness, s string) string {
		s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
		return s
	}
	for name, text := range clean {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for how, saved := range map[string]string{
			"clean": text, "BOM": "\ufeff" + text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16LE": utf16(unicode.LittleEndian, crlf), "UTF-16BE": utf16(unicode.BigEndian, text),
			"blank lines": "\n" + strings.ReplaceAll(text, "\n", "\n\n"), "no last newline": strings.TrimSpace(text),
		} {
			s, err := Read(iotest.OneByteReader(strings.NewReader(saved)), name, 1, 0)
			if got := slices.Sorted(slices.Values(texts(s))); err != nil || s.Entries != 2 || !slices.Equal(got, []string{`Café, "please"`, "Two; three"}) {
				t.Errorf("%s, %s: %d entries %q, %v", name, how, s.Entries, got, err)
			}
		}
	}
}

var broken = []struct{ name, text, want string }{
	{"a.jsonl", "{\"prompt\": \"a\"}\n\n{\"prompt\": \"b\"\n{\"prompt\": \"c\"}\n", "line 3: not valid JSON"},
	{"a.jsonl", "{\"prompt\": \"a\"}\nplain words\n", "line 2: not valid JSON"},
	{"a.jsonl", "{\"prompt\": \"a\"}\n{\"prompt\": \"b", "line 2: the JSON ends too soon"},
	{"a.jsonl", "{\"prompt\": \"a\"}\r\n{\"promt\": \"b\"}\r\n{}", `line 2: the entry has no "prompt"`},
	{"a.jsonl", "{\"prompt\": \"a\"}\n{\"prompt\": 7}\n", "line 2: a prompt must be text"},
	{"a.jsonl", "{\"messages\": \"a\"}\n", "line 1: messages must be a list of turns"},
	{"a.jsonl", strings.Repeat("{\"prompt\": \"a\"}\n", 20000) + "{oops}\n" + strings.Repeat("{\"prompt\": \"a\"}\n", 20000), "line 20001: not valid JSON"},
	{"a.json", "[\n{\"prompt\": \"a\"},\n{\n\"prompt\":\noops}\n]", "line 5: not valid JSON"},
	{"a.json", "[\n{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}\n]", "line 3: not valid JSON"},
	{"a.json", "[\n{\"prompt\": \"a\"}", "line 2: the JSON ends too soon"},
	{"a.csv", "id,prompt\n1,a\n2,\"b\n3,c\n", "line 3: extraneous or missing \""},
	{"a.csv", "id,prompt\n1,a\n2,b, c\n", "line 3: 3 cells, where the header has 2"},
	{"a.csv", "id,body\n1,a\n", `line 1: no column is named "prompt"`},
	{"a.csv", "id,prompt\n1,\"open\n2,a 27\" screen\n", "line 2: extraneous or missing \""},
	{"a.csv", "id,messages\n1,\"[{'role': user}]\"\n", "line 2: the list in messages is neither JSON nor Python"},
	{"a.json", "[1, 2]", "line 1: an entry must be text"},
	{"a.json", `{"data": ["a"`, "line 1: the JSON ends too soon"},
	{"a.parquet", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "it is a Git LFS pointer"},
	{"a.jsonl", "\ufeffversion https://git-lfs.github.com/spec/v1\r\n", "it is a Git LFS pointer"},
	{"a.parquet", "PAR1\x15\x04\x00", "it is Parquet"},
	{"a.jsonl.gz", "\x1f\x8b\x08", "it is packed with gzip"},
	{"a.json", "<!DOCTYPE html>\n<html>", "it is a web page"},
	{"a.json", `{"prompt": {"0": "a", "5": 7}}`, "entry 5: a prompt must be text"},
	{"a.json", `{"columns": ["id", "prompt"], "data": [[1, "a"], [2]]}`, `entry 1 of "data" is no list of 2 cells`},
	{"a.json", "{\n\"prompt\": {\n\"0\": oops}}", "line 3: not valid JSON"},
	{"a.csv", "prompt\r\na\r\nit\x92s caf\xe9\r\n", `line 3: this is not UTF-8 text. Excel's plain "CSV" is in a code page such as Windows-1252`},
	{"a.txt", "a\ncaf\xe9\n", "line 2: this is not UTF-8"},
	{"a.txt", "a\x00\n\x00", "line 1: this is not UTF-8"},
	{"a.txt", "\n \n", "it has no prompts"},
}

func TestABrokenFileGetsItsLineAndCause(t *testing.T) {
	for _, c := range broken {
		if _, err := Read(strings.NewReader(c.text), c.name, 1, 0); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %s", c.text, err, c.want)
		}
	}
	if _, err := Read(strings.NewReader(strings.Repeat("a", 9<<20)), "a.txt", 1, 0); err == nil || !strings.Contains(err.Error(), "line 1: an entry is over 8 MiB") {
		t.Errorf("an endless line: %v", err)
	}
}

func TestATableByColumnMayBeLargerThanOneEntry(t *testing.T) {
	var cells []string
	for i := range 9 {
		cells = append(cells, fmt.Sprintf(`"%d": "%s"`, i, strings.Repeat("a", 1<<20)))
	}
	s, err := Read(strings.NewReader(`{"prompt": {`+strings.Join(cells, ",")+`}}`), "a.json", 1, 0)
	if err != nil || s.Entries != 9 {
		t.Errorf("%d entries, %v", s.Entries, err)
	}
}

func TestAChatKeepsItsTurnsUpToTheUsersLast(t *testing.T) {
	s, err := Read(strings.NewReader(`{"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}, {"role": "assistant", "content": "a"},
		{"role": "user", "content": "v"}, {"role": "assistant", "content": "b"}]} {"conversations": []} {"prompt": " "} {"prompt": "a b c d e"}`), "x", 1, 4)
	want := []Prompt{{{Role: "system", Content: "s"}, {Role: "user", Content: "u"}, {Role: "assistant", Content: "a"}, {Role: "user", Content: "v"}}}
	if err != nil || !reflect.DeepEqual(s.Prompts, want) || s.Entries != 4 || s.Empty != 2 || s.Long != 1 {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestTheSampleFollowsTheSeedAndCoversTheFile(t *testing.T) {
	var file strings.Builder
	for i := range 40000 {
		fmt.Fprintf(&file, "%05d\n", i)
	}
	take := func(seed uint64) []string {
		s, _ := Read(strings.NewReader(file.String()), "a.txt", seed, 0)
		return texts(s)
	}
	first := take(1)
	if len(first) != MaxPrompts || !slices.Equal(first, take(1)) || slices.Equal(first[:10], take(2)[:10]) {
		t.Fatalf("%d prompts, or the seed does not decide them", len(first))
	}
	if late := len(slices.DeleteFunc(first[:1000], func(s string) bool { return s < "20000" })); late < 430 || late > 570 {
		t.Errorf("%d of the first 1000 are from the second half", late)
	}
}

func FuzzRead(f *testing.F) {
	for name, text := range clean {
		f.Add(name, text)
	}
	for _, c := range broken {
		f.Add(c.name, c.text[:min(len(c.text), 200)])
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		s, err := Read(strings.NewReader(text), name, 1, 50)
		if err == nil && (len(s.Prompts) == 0 || s.Entries != int64(len(s.Prompts))+s.Empty+s.Long) {
			t.Errorf("the counts do not add up: %+v", s)
		}
		for _, p := range s.Prompts {
			if last := p[len(p)-1]; last.Role != "user" || last.Content == "" {
				t.Errorf("%+v does not end with the user", p)
			}
		}
	})
}

// BenchmarkShareGPT reads 700 MB, and reports all the memory that the process took from the system.
func BenchmarkShareGPT(b *testing.B) {
	entry := fmt.Sprintf(`{"conversations": [{"from": "human", "value": %q}, {"from": "gpt", "value": %q}]},`+"\n", strings.Repeat("word ", 300), strings.Repeat("word ", 1100))
	count := 700_000_000 / len(entry)
	b.SetBytes(int64(count * len(entry)))
	for b.Loop() {
		parts := []io.Reader{strings.NewReader("[")}
		for range count {
			parts = append(parts, strings.NewReader(entry))
		}
		if s, err := Read(io.MultiReader(append(parts, strings.NewReader(`{"prompt": "end"}]`))...), "a.json", 1, 0); err != nil || s.Entries != int64(count+1) {
			b.Fatal(s.Entries, err)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB")
}
