package external

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Command runs a program of the user's once for each repeat, and takes its word for the result.
func (l Local) Command(ctx context.Context, command string) (record.Run, error) {
	all, err := variants("--command", command, l.Axes)
	if err != nil {
		return record.Run{}, err
	}
	if len(l.Plan.Models) > 1 {
		return record.Run{}, bench.Usage("with --command, --model only names the run's model: give one")
	}
	out, err := l.begin("command", "--repeat")
	if err != nil {
		return record.Run{}, err
	}
	out.Limit(record.NoteSelfReported,
		"the figures are the command's own, by its own clock and definitions: no server, queue or HTTP is in them, and memory is not measured")
	each := make([]series, len(all))
	for i, v := range all {
		name := filepath.Base(v.args[0])
		model := cmp.Or(cmp.Or(l.Plan.Models...), name)
		each[i].setup = record.Setup{
			Subject: record.Subject{ServerID: sample.ServerID{Host: l.Host, Key: "command"}.String(), Model: text.Scrub(model), Variant: v.name},
			Engine:  text.Clean(name), Flags: text.ScrubArgs(v.args[1:]), Command: v.args.String(), Hardware: l.Hardware,
			Hidden: hiddenIn(l.Runs, v.args, nil),
		}
		each[i].run = func(setup *record.Setup) (record.Request, []string, error) {
			return l.runCommand(ctx, v.args, setup, out)
		}
	}
	out.InTurns(ctx, namesOf(all), 1, l.repeats(), func(i int) { each[i].next(ctx, out) })
	return out.Finish(ctx)
}

// result is the line that a command prints.
type result struct {
	DecodeTokS   *float64 `json:"decode_tok_s"`
	PromptTokS   *float64 `json:"prompt_tok_s"`
	TTFTMs       *float64 `json:"ttft_ms"`
	TPOTMs       *float64 `json:"tpot_ms"`
	PromptTokens *float64 `json:"prompt_tokens"`
	GenTokens    *float64 `json:"gen_tokens"`
	// Tokens is the list of those generated, or their number.
	Tokens json.RawMessage `json:"tokens"`
	// Flags is a line, a list, or an object of settings.
	Flags  json.RawMessage `json:"flags"`
	Engine struct {
		Name, Version, Commit json.RawMessage
	} `json:"engine"`
}

func (l Local) runCommand(ctx context.Context, args commandLine, setup *record.Setup, out *bench.Recorder) (record.Request, []string, error) {
	var last []byte
	tail, err := runProgram(ctx, args, l.Plan.Patience(), false, func(line []byte, stdout bool) {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if stdout && isResult(line) {
			last = bytes.Clone(line)
		}
	})
	if err != nil {
		return record.Request{}, tail, err
	}
	said, err := parseResult(last)
	if err != nil {
		return record.Request{}, tail, err
	}
	count := func(n *float64) *int64 {
		if n == nil {
			return nil
		}
		return bench.Counted(new(int64(min(*n, 1<<40))))
	}
	r := record.Request{
		DecodeTokS: said.DecodeTokS, PromptTokS: bench.Positive(said.PromptTokS), TTFTMs: bench.Positive(said.TTFTMs), TPOTMs: bench.Positive(said.TPOTMs),
		PromptTokens: count(said.PromptTokens), GenTokens: count(said.GenTokens),
	}
	number, hash := readTokens(said.Tokens)
	setup.OutputHash = cmp.Or(setup.OutputHash, hash)
	if hash != "" && hash != setup.OutputHash {
		out.Limit(record.NoteOutputVaries, "the command generated other tokens from one round to the next")
	}
	r.GenTokens = cmp.Or(r.GenTokens, count(number))
	setup.Engine = cmp.Or(args.scrub(word(said.Engine.Name)), setup.Engine)
	setup.Version = cmp.Or(bench.Text(args.scrub(word(said.Engine.Version)+" "+word(said.Engine.Commit))), setup.Version)
	flags := flagWords(said.Flags)
	if flags != nil {
		flags = flags[:min(len(flags), 256)]
		setup.Flags, setup.Hidden = text.ScrubArgs(flags), hiddenIn(l.Runs, args, flags)
	}
	return r, nil, nil
}

// readTokens takes a count, or a list of tokens, of which it also gives a hash.
func readTokens(raw json.RawMessage) (count *float64, hash string) {
	var tokens []json.RawMessage
	err := json.Unmarshal(raw, &tokens)
	if err == nil && tokens != nil {
		compact, _ := json.Marshal(tokens)
		return new(float64(len(tokens))), fmt.Sprintf("%x", sha256.Sum256(compact))[:12]
	}
	if err := json.Unmarshal(raw, &count); err != nil {
		return nil, ""
	}
	return count, ""
}

// isResult is true of a broken result line too, so that it is reported, and an earlier line is not taken in its place.
func isResult(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("{")) || !bytes.Contains(line, []byte(`"decode_tok_s"`)) {
		return false
	}
	var keys struct {
		Speed json.RawMessage `json:"decode_tok_s"`
	}
	return json.Unmarshal(line, &keys) != nil || keys.Speed != nil
}

func parseResult(line []byte) (said result, err error) {
	if line == nil {
		return said, errors.New(`the command printed no result: its standard output needs a line such as {"decode_tok_s": 42.5}`)
	}
	err = json.Unmarshal(line, &said)
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if ok {
		return said, fmt.Errorf("%s in the command's result cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	switch {
	case err != nil:
		return said, fmt.Errorf("the command's result is not valid JSON: %w", err)
	case maybe.Value(said.DecodeTokS) <= 0:
		return said, errors.New("decode_tok_s in the command's result must be a number above zero")
	case max(*said.DecodeTokS, maybe.Value(said.PromptTokS), maybe.Value(said.TTFTMs), maybe.Value(said.TPOTMs)) > 1e12:
		return said, errors.New("a figure in the command's result is over 1e12, the limit")
	}
	return said, nil
}

// word is a JSON string's text, or any other value as it was written.
func word(raw json.RawMessage) (text string) {
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

func flagWords(raw json.RawMessage) (words []string) {
	var list []json.RawMessage
	var settings map[string]json.RawMessage
	switch {
	case json.Unmarshal(raw, &list) == nil:
		for _, item := range list {
			words = append(words, word(item))
		}
	case json.Unmarshal(raw, &settings) == nil:
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			words = append(words, "--"+strings.TrimLeft(name, "-")+"="+word(settings[name]))
		}
	default:
		words = append(words, strings.Fields(word(raw))...)
	}
	return words
}
