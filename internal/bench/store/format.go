package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample/stream"
	"llmtop/internal/text"
)

// maxBytes holds about a million requests.
const maxBytes = 512 << 20

var errTooLarge = fmt.Errorf("it is over %d MiB, the limit for a run", maxBytes>>20)

func read(path string) (record.Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return record.Run{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Size() > maxBytes {
		return record.Run{}, fmt.Errorf("%s: %w", text.Clean(path), errTooLarge)
	}
	run, err := Decode(file)
	if err != nil {
		err = fmt.Errorf("%s: %w", text.Clean(path), err)
	}
	return run, err
}

// Decode reads a run, also as a shell that writes UTF-16 or a BOM has saved it.
func Decode(r io.Reader) (record.Run, error) {
	var run record.Run
	limited := &io.LimitedReader{R: r, N: maxBytes + 1}
	raw := bufio.NewReader(transform.NewReader(limited, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	// A model or a device that was named by mistake is not read to its end.
	head, _ := raw.Peek(64)
	head = bytes.TrimSpace(head)
	if len(head) > 0 && head[0] != '{' {
		return run, errors.New("not a run: it is no JSON object, as `llmtop bench --json` prints")
	}
	data, err := io.ReadAll(raw)
	if limited.N == 0 {
		return run, errTooLarge
	}
	if err != nil {
		return run, err
	}
	err = json.Unmarshal(data, &run)
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return run, errors.New("the file is empty")
	case run.Schema > record.Schema:
		return run, fmt.Errorf("written by a newer llmtop (schema %d): update to open it", run.Schema)
	case err != nil:
		return run, fmt.Errorf("damaged, or not a run: %s", text.Clean(err.Error()))
	case run.Schema < 1 || run.ID == "":
		return run, errors.New("not a run: it has no schema or no id")
	}
	stream.CleanAll(&run)
	for i := range run.Setups {
		run.Setups[i].Command = text.ScrubCommandLine(run.Setups[i].Command)
	}
	labels := map[string]string{}
	for key, value := range run.Labels {
		labels[text.Clean(key)] = text.Clean(value)
	}
	run.Labels = labels
	return run, nil
}

// Encode gives a run as it is saved and printed: one line of JSON.
func Encode(run record.Run) ([]byte, error) {
	if run.Labels == nil {
		run.Labels = map[string]string{}
	}
	data, err := json.Marshal(run)
	return append(data, '\n'), err
}
