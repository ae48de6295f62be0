package external

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/text"
)

// hiddenIn hashes the values that a run does not show of a command line, and of the flags that it reported.
// It is nil if there are none.
func hiddenIn(runs store.Store, command commandLine, reported []string) *record.Hidden {
	values := map[string]string{}
	gatherHidden(values, command, text.ScrubCommand(command))
	gatherHidden(values, reported, text.ScrubArgs(reported))
	if len(values) == 0 {
		return nil
	}
	key := runs.Key()
	hash := func(value string) string {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(value))
		return hex.EncodeToString(mac.Sum(nil)[:6])
	}
	hidden := &record.Hidden{KeyID: hash("")}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		hidden.Values = append(hidden.Values, record.HiddenValue{Name: name, Hash: hash(name + values[name])})
	}
	return hidden
}

// gatherHidden adds each word that is shown masked to the values of its flag or variable.
func gatherHidden(values map[string]string, words, shown []string) {
	owner := "an argument"
	for i, word := range shown {
		name, _, assigns := strings.Cut(word, "=")
		isFlag := strings.HasPrefix(word, "-") && strings.Trim(word, "-.0123456789") != ""
		if isFlag {
			owner = name
		}
		if !strings.Contains(word, "***") {
			continue
		}
		if !assigns || strings.Contains(name, " ") {
			name = owner
		}
		values[name] += "\x00" + text.Unhome(words[i])
	}
}
