// Package dataset takes a seeded sample of the prompts in a file of any size.
package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"llmtop/internal/engines"
	"llmtop/internal/text"
)

// The limits of a sample, of one entry of a file, and of a JSON object that holds all entries.
const (
	MaxPrompts     = 10_000
	MaxBytes       = 8 << 20
	maxEntryBytes  = 8 << 20
	maxObjectBytes = 128 << 20
)

// Prompt is a chat that ends with the user's turn.
type Prompt []engines.Message

// Bytes is the length of all its text.
func (p Prompt) Bytes() (n int64) {
	for _, m := range p {
		n += int64(len(m.Content))
	}
	return n
}

// longer reports whether it has more than so many words. A word is a token at least.
func (p Prompt) longer(words int64) bool {
	if p.Bytes() <= 2*words {
		return false
	}
	for _, m := range p {
		for range strings.FieldsSeq(m.Content) {
			words--
			if words < 0 {
				return true
			}
		}
	}
	return false
}

// Sample is some of a file's prompts, in an order that only the seed and the prompts decide.
type Sample struct {
	File    string   `json:"file"`
	Format  string   `json:"format"`
	Prompts []Prompt `json:"prompts"`
	// Entries counts all. Empty ones have no user's turn, and Long ones more words than the limit has tokens.
	Entries int64 `json:"entries"`
	Empty   int64 `json:"empty"`
	Long    int64 `json:"long"`
}

// Open samples a file. A maxTokens of 0 is no limit.
func Open(ctx context.Context, path string, seed uint64, maxTokens int64) (Sample, error) {
	file, err := os.Open(path)
	if err != nil {
		return Sample{}, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	s, err := Read(file, filepath.Base(path), seed, maxTokens)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return s, cmp.Or(ctx.Err(), err)
}

// signatureBytes is enough of a file to tell its kind.
const signatureBytes = 64

var looksJSON = text.Pattern(`^\s*((\[\s*){1,2}[{"\]]|\{\s*")`)

// Read samples a stream. Its content tells the format, and else its name does.
func Read(r io.Reader, name string, seed uint64, maxTokens int64) (Sample, error) {
	s := Sample{File: name}
	if slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(name))) {
		return s, errors.New("it is YAML, which llmtop does not read: save it as JSON lines or CSV")
	}
	chosen := reservoir{random: rand.New(rand.NewPCG(seed, 0)), bar: math.MaxUint64}
	raw := bufio.NewReader(r)
	start, _ := raw.Peek(signatureBytes)
	if err := refuse(start); err != nil {
		return s, err
	}
	src := &source{from: transform.NewReader(raw, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))}
	src.text = bufio.NewReaderSize(src, 64<<10)
	add := func(p Prompt) {
		s.Entries++
		src.entry = 0
		switch {
		case len(p) == 0:
			s.Empty++
		case maxTokens > 0 && p.longer(maxTokens):
			s.Long++
		default:
			chosen.offer(p)
		}
	}
	head, _ := src.text.Peek(src.text.Size())
	// A byte order mark can have hidden the signature from the first check.
	err := refuse(head)
	extension, columns := strings.ToLower(filepath.Ext(name)), findHeader(head)
	// In a file that is not named as a table, a line of text can as well hold such a word.
	clearHeader := len(columns.fields) > 1 && columns.plain()
	mayBeTable := extension != ".txt" || clearHeader
	beginsAsTable := columns.line == 1 && mayBeTable
	switch {
	case err != nil, len(head) == 0:
	case looksJSON().Match(head), slices.Contains([]string{".json", ".jsonl", ".ndjson"}, extension):
		s.Format, err = readJSON(src, layoutOf(head), add)
	case extension == ".csv", extension == ".tsv", beginsAsTable:
		s.Format, err = "CSV", readCSV(src, columns, add)
	default:
		s.Format = "text"
		readLines(src, add)
	}
	s.Prompts = chosen.prompts()
	switch {
	case src.err != nil:
		return s, src.err
	case err != nil || len(s.Prompts) > 0:
		return s, err
	case s.Long > 0:
		return s, fmt.Errorf("all of its %d prompts are over %d tokens: raise --max-prompt-tokens or --max-context", s.Long, maxTokens)
	}
	return s, errors.New("it has no prompts")
}

func readLines(src *source, add func(Prompt)) {
	for {
		line, err := src.text.ReadString('\n')
		p := asked(line)
		if p != nil {
			add(p)
		}
		if err != nil {
			return // the source keeps any error but the end
		}
	}
}

// asked is a prompt of one turn; nil for blank text.
func asked(text string) Prompt {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	return Prompt{{Role: "user", Content: strings.Clone(text)}}
}

// source makes every line end in \n, counts lines, and keeps an entry from filling the memory.
type source struct {
	from io.Reader
	text *bufio.Reader
	// entry counts the bytes since the last entry, which began on about entryLine.
	lines, entry, entryLine int
	afterCR                 bool
	// wholeObject is set while an object is read that may hold all entries.
	wholeObject bool
	err         error
}

func (s *source) Read(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	if s.entry == 0 {
		s.entryLine = s.lines + 1
	}
	n, err := s.from.Read(p)
	n = len(s.unifyLineEnds(p[:n]))
	zero := bytes.IndexByte(p[:n], 0)
	if zero >= 0 {
		n = zero
	}
	s.lines += bytes.Count(p[:n], []byte("\n"))
	s.entry += n
	switch {
	case zero >= 0:
		s.err = fmt.Errorf("line %d: this is not UTF-8 text, as it has zero bytes: unpack the file if it is packed, and else save it as UTF-8", s.lines+1)
	case errors.Is(err, encoding.ErrInvalidUTF8):
		s.err = fmt.Errorf(`line %d: this is not UTF-8 text. Excel's plain "CSV" is in a code page such as Windows-1252, and the file does not say which: `+
			"save it as \"CSV UTF-8\", or convert it with `iconv -f WINDOWS-1252 -t UTF-8`", s.lines+1)
	case s.wholeObject && s.entry > maxObjectBytes:
		s.err = fmt.Errorf(`it is one JSON object of over %d MiB, which would have to be read whole: save it as JSON lines, in pandas with orient="records", lines=True`, maxObjectBytes>>20)
	case !s.wholeObject && s.entry > maxEntryBytes:
		s.err = fmt.Errorf("line %d: an entry is over %d MiB: look for a quote or bracket that is not closed", s.entryLine, maxEntryBytes>>20)
	case !errors.Is(err, io.EOF):
		s.err = err
	}
	return n, cmp.Or(s.err, err)
}

// unifyLineEnds turns \r\n and \r into \n, in place.
func (s *source) unifyLineEnds(data []byte) []byte {
	if !s.afterCR && bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	kept := data[:0]
	for _, c := range data {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !s.afterCR {
			kept = append(kept, c)
		}
		s.afterCR = c == '\r'
	}
	return kept
}

// reservoir gives each prompt a random ticket, and keeps those with the lowest.
type reservoir struct {
	random *rand.Rand
	held   []ticket
	bytes  int64
	// bar is the lowest ticket that was dropped. No higher one can be in the sample.
	bar uint64
}

type ticket struct {
	number uint64
	prompt Prompt
}

// weight allows for what a turn costs besides its text.
func (t ticket) weight() int64 { return t.prompt.Bytes() + 48*int64(len(t.prompt)) }

func (r *reservoir) offer(p Prompt) {
	t := ticket{r.random.Uint64(), p}
	if t.number < r.bar {
		r.held, r.bytes = append(r.held, t), r.bytes+t.weight()
	}
	if len(r.held) > MaxPrompts*3/2 || r.bytes > MaxBytes*3/2 {
		r.trim()
	}
}

func (r *reservoir) trim() {
	slices.SortFunc(r.held, func(a, b ticket) int { return cmp.Compare(a.number, b.number) })
	for last := len(r.held) - 1; last > 0; last-- {
		if last < MaxPrompts && r.bytes <= MaxBytes {
			break
		}
		r.bar, r.bytes = r.held[last].number, r.bytes-r.held[last].weight()
		r.held = slices.Delete(r.held, last, last+1)
	}
}

func (r *reservoir) prompts() (all []Prompt) {
	r.trim()
	for _, t := range r.held {
		all = append(all, t.prompt)
	}
	return all
}
