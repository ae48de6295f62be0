package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
)

// Difference is one thing in which two set-ups differed. A side that lacks it, or does not tell, is nil.
type Difference struct {
	// Of is the later run's subject; nil for what belongs to the whole run.
	Of     *record.Subject `json:"of"`
	What   string          `json:"what"`
	Before *string         `json:"before"`
	After  *string         `json:"after"`
}

// Fact is one named part of a set-up.
type Fact struct{ Name, Value string }

func runFacts(run record.Run) []Fact {
	facts := []Fact{{"preset", run.Preset}, {"status", string(run.Status)}}
	d := run.Dataset
	if d != nil {
		facts = append(facts, Fact{"prompts", fmt.Sprintf("%d, hash %s", d.Used, d.Hash)})
	}
	for _, key := range slices.Sorted(maps.Keys(run.Labels)) {
		facts = append(facts, Fact{"label " + key, run.Labels[key]})
	}
	return facts
}

// Facts lists what is known of a set-up, but for its flags.
func Facts(s record.Setup) []Fact {
	facts := []Fact{
		{"server", s.ServerID}, {"engine", s.Engine}, {"version", maybe.Value(s.Version)},
		{"model", s.Model}, {"quant", maybe.Value(s.Quant)}, {"size", maybe.Format(s.ModelBytes, format.Size, "")},
		{"context", maybe.Format(s.ContextTokens, format.Whole, "")}, {"slots", maybe.Format(s.Slots, format.Whole, "")},
		{"on GPU", maybe.Format(s.GPUShare, format.Fraction, "")},
		{"output hash", s.OutputHash},
	}
	h := s.Hardware
	if h != nil {
		facts = append(facts, Fact{"system", h.OS + "/" + h.Arch}, Fact{"CPU", maybe.Value(h.CPU)},
			Fact{"cores", strconv.Itoa(h.Cores)}, Fact{"RAM", maybe.Format(h.MemoryBytes, format.Size, "")}, Fact{"GPUs", strings.Join(h.GPUs, ", ")})
	}
	return slices.DeleteFunc(facts, func(f Fact) bool { return f.Value == "" })
}

func differSetups(a, b record.Setup) []Difference {
	before, after := Facts(a), Facts(b)
	if a.Flags != nil && b.Flags != nil {
		gone, added := monitor.FlagChanges(a.Flags, b.Flags)
		before, after = append(before, flagFacts(gone)...), append(after, flagFacts(added)...)
	} else {
		before, after = append(before, Fact{"flags", strings.Join(a.Flags, " ")}), append(after, Fact{"flags", strings.Join(b.Flags, " ")})
	}
	return differ(before, after, &b.Subject)
}

// flagFacts names each flag of a list in which it stands with its values.
func flagFacts(flags []string) (facts []Fact) {
	for _, flag := range flags {
		fact := Fact{"command", flag}
		if strings.HasPrefix(flag, "-") {
			at := strings.IndexAny(flag+" ", " =")
			fact = Fact{"flag " + flag[:at], cmp.Or(strings.TrimLeft(flag[at:], " ="), "set")}
		}
		i := slices.IndexFunc(facts, func(f Fact) bool { return f.Name == fact.Name })
		if i >= 0 {
			facts[i].Value += ", " + fact.Value
		} else {
			facts = append(facts, fact)
		}
	}
	return facts
}

func differ(before, after []Fact, of *record.Subject) []Difference {
	lookup := func(facts []Fact, name string) *string {
		i := slices.IndexFunc(facts, func(f Fact) bool { return f.Name == name && f.Value != "" })
		if i >= 0 {
			return &facts[i].Value
		}
		return nil
	}
	var found []Difference
	for _, fact := range slices.Concat(before, after) {
		a, b := lookup(before, fact.Name), lookup(after, fact.Name)
		same := samePointee(a, b)
		if !same && !slices.ContainsFunc(found, func(d Difference) bool { return d.What == fact.Name }) {
			found = append(found, Difference{of, fact.Name, a, b})
		}
	}
	return found
}

// addHidden adds the hidden values that both set-ups have: as differences where their
// hashes show one, and as unchecked where the hashes cannot be compared.
func (l *Later) addHidden(a, b record.Setup) {
	if a.Hidden == nil || b.Hidden == nil {
		return
	}
	for _, now := range b.Hidden.Values {
		i := slices.IndexFunc(a.Hidden.Values, func(was record.HiddenValue) bool { return was.Name == now.Name })
		switch {
		case i < 0:
		case a.Hidden.KeyID != b.Hidden.KeyID:
			if !slices.Contains(l.Unchecked, now.Name) {
				l.Unchecked = append(l.Unchecked, now.Name)
			}
		case a.Hidden.Values[i].Hash != now.Hash:
			l.Differences = append(l.Differences, Difference{&b.Subject, "value of " + now.Name, new("***"), new("*** (another)")})
		}
	}
}
