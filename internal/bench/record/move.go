package record

import "llmtop/internal/sample"

// MoveTo gives a run's servers the ids that they have where their machine goes by this name.
// Its messages stay in the words of the machine that it ran on.
func (r *Run) MoveTo(host string) {
	move := func(s *Subject) { s.ServerID = sample.ParseServerID(s.ServerID).On(host).String() }
	for i := range r.Setups {
		move(&r.Setups[i].Subject)
	}
	for i := range r.Steps {
		move(&r.Steps[i].Subject)
	}
	for i := range r.Ranking {
		move(&r.Ranking[i].Subject)
	}
	for i := range r.Objectives {
		move(&r.Objectives[i].Subject)
	}
	for i := range r.Events {
		r.Events[i].MoveTo(host)
	}
}
