package usage

import (
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

// addEnergy shares out what each GPU took in a round: evenly among the models that
// worked on it, or where none did, as idle energy among those that it holds.
func (k *Keeper) addEnergy(host *monitor.Host, entries []entry, r round) {
	for i := range host.GPUs {
		gpu := &host.GPUs[i]
		var held, working []entry
		for _, e := range entries {
			if !slices.Contains(e.GPUs, gpu.Index) {
				continue
			}
			held = append(held, e)
			if e.worked() {
				working = append(working, e)
			}
		}
		joules := maybe.Value(gpu.PowerWatts) * float64(r.toMs-r.fromMs) / 1000
		for _, e := range working {
			if gpu.PowerWatts == nil {
				k.extend(e.owner(), r).Rough = true
				continue
			}
			rough := len(working) > 1 || gpu.PowerIncludesCPU || slices.Contains(e.Estimated, monitor.FigureTokensPerJoule)
			k.addWorkEnergy(e, joules/float64(len(working)), rough, r)
		}
		if len(working) > 0 || gpu.PowerWatts == nil {
			continue
		}
		for _, e := range held {
			// A server that hides its activity may have worked.
			if e.State != monitor.Up {
				addJoules(&k.extend(e.owner(), r).IdleJoules, joules/float64(len(held)))
			}
		}
	}
}

// addWorkEnergy shares a model's energy evenly among the requests that it worked on.
func (k *Keeper) addWorkEnergy(e entry, joules float64, rough bool, r round) {
	callers := make([]string, max(len(e.served), 1))
	for i, request := range e.served {
		callers[i] = maybe.Value(request.Caller).Name
	}
	for _, caller := range callers {
		owner := e.owner()
		owner.Caller = caller
		span := k.extend(owner, r)
		addJoules(&span.Joules, joules/float64(len(callers)))
		span.Rough = span.Rough || rough
	}
}

// addJoules keeps thousandths, as more digits would only fill the disk.
func addJoules(total **float64, joules float64) {
	*total = new(math.Round((maybe.Value(*total)+joules)*1000) / 1000)
}
