package record

import "slices"

// LoadStep names the step of a load test.
const LoadStep = "load"

// WarmUp counts the tokens that a server computed before the first step.
type WarmUp struct {
	PromptTokens int64 `json:"prompt_tokens"`
	GenTokens    int64 `json:"gen_tokens"`
}

// Dataset says where a load test's prompts came from. It holds none of them.
type Dataset struct {
	File   string `json:"file"`
	Format string `json:"format"`
	Seed   uint64 `json:"seed"`
	// Entries is the sum of Used and of all that were LeftOut.
	Entries int64         `json:"entries"`
	Used    int64         `json:"used"`
	LeftOut List[LeftOut] `json:"left_out"`
	// Hash is equal for equal prompts in an equal order.
	Hash string `json:"hash"`
}

// LeftOut counts the entries of a dataset that were not used for one reason.
type LeftOut struct {
	Reason  string `json:"reason"`
	Entries int64  `json:"entries"`
}

// Objective is one service level, and how a subject did against it.
type Objective struct {
	Subject
	// Name is as in --slo: "ttft_p90".
	Name string `json:"name"`
	// Unit is "ms", "tok/s" or "%".
	Unit string `json:"unit"`
	// AtMost is set where Limit is a ceiling, and else it is a floor.
	AtMost bool     `json:"at_most"`
	Limit  float64  `json:"limit"`
	Value  *float64 `json:"value"`
	// Met is false for an unknown Value.
	Met bool `json:"met"`
}

// Missed lists the objectives that were not met. Where settings were ranked,
// only those of the best count, as the others are not going to be used.
func (r *Run) Missed() []Objective {
	best := r.Best()
	return slices.DeleteFunc(slices.Clone(r.Objectives), func(o Objective) bool {
		outranked := best != nil && o.Subject != best.Subject
		return o.Met || outranked
	})
}

// Best is the setting with the highest score, or nil. It is the Winner only if its lead is past the noise.
func (r *Run) Best() *Setup {
	if len(r.Ranking) == 0 || r.Ranking[0].Rank == nil || r.Ranking[0].Variant == "" {
		return nil
	}
	return r.Setup(r.Ranking[0].Subject)
}

// StepsOf lists a subject's steps.
func (r *Run) StepsOf(s Subject) []Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(step Step) bool { return step.Subject != s })
}
