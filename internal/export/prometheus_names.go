package export

import (
	"strconv"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

// family is a metric, named without "llmtop_". One that ends in _total is a counter.
type family struct{ name, help string }

var (
	buildInfo    = &family{"build_info", "llmtop's version."}
	snapshotTime = &family{"snapshot_timestamp_seconds", "When these figures were taken."}
	sourceUp     = &family{"source_up", "Whether this llmtop can write its history, and read the container daemons that it found."}
	note         = &family{"note", "A reason why a figure is missing or uncertain; llmtop doctor explains it."}
	events       = &family{"events_total", "Events since llmtop began watching."}
	oomKills     = &family{"oom_kills_total", "Kills for lack of memory since llmtop began watching."}
	lastEvent    = &family{"last_event_timestamp_seconds", "When the last event of a kind happened, also before llmtop began."}

	hostUp          = &family{"host_up", "Whether the host can be reached."}
	hostCPU         = &family{"host_cpu_ratio", "Busy share of all of the host's cores."}
	hostMemoryUsed  = &family{"host_memory_used_bytes", "RAM in use on the host."}
	hostMemoryTotal = &family{"host_memory_total_bytes", "RAM of the host."}
	hostSwapUsed    = &family{"host_swap_used_bytes", "Swap in use on the host."}
	hostBandwidth   = &family{"host_bandwidth_bytes_per_second", "How fast the host reads its RAM."}

	gpuBusy        = &family{"gpu_busy_ratio", "Share of time that the GPU ran a kernel."}
	gpuMemoryUsed  = &family{"gpu_memory_used_bytes", "Memory in use on the GPU."}
	gpuMemoryTotal = &family{"gpu_memory_total_bytes", "Memory of the GPU."}
	gpuPower       = &family{"gpu_power_watts", "Power that the GPU draws."}
	gpuTemperature = &family{"gpu_temperature_celsius", "Temperature of the GPU."}
	gpuThrottled   = &family{"gpu_throttled", "Present while the GPU's clocks are held down."}
	gpuBandwidth   = &family{"gpu_bandwidth_bytes_per_second", "How fast the GPU reads its memory."}

	serverUp    = &family{"server_up", "Whether the server answers and lets llmtop in."}
	serverInfo  = &family{"server_info", "The server's name, engine, version and container."}
	cpu         = &family{"cpu_cores", "Cores that the server's processes keep busy."}
	memory      = &family{"memory_bytes", "RAM held by the server and its children; in a container, what docker stats shows."}
	anonymous   = &family{"memory_anonymous_bytes", "The part of the server's RAM that the kernel cannot drop."}
	swap        = &family{"memory_swap_bytes", "The server's memory in swap."}
	memoryLimit = &family{"memory_limit_bytes", "The memory limit that the server runs under."}

	generatedTokens = &family{"generated_tokens_total", "Tokens generated since llmtop began watching, counted while they are generated."}
	promptTokens    = &family{"prompt_tokens_total", "Prompt tokens computed since llmtop began watching, cache hits left out."}
	preemptions     = &family{"preemptions_total", "Requests set aside for lack of KV cache since llmtop began watching."}

	requestsEnded     = &family{"requests_total", "Requests that ended since llmtop began watching, by their outcome."}
	requestFirstToken = &family{"request_first_token_seconds", "Time from a request's arrival to its first token."}
	requestDuration   = &family{"request_duration_seconds", "Time from a request's arrival to its end."}

	state       = &family{"state", "1 for the state that the model is in, 0 for the others."}
	estimated   = &family{"estimated", "A figure that is an estimate, by its name in watch --json."}
	verdict     = &family{"verdict", "What limits the model's speed."}
	decodeRate  = &family{"decode_tokens_per_second", "Tokens generated over the last round, all streams together."}
	streamRate  = &family{"stream_tokens_per_second", "Mean speed of one stream over the last round."}
	promptRate  = &family{"prompt_tokens_per_second", "Speed of the prompt work that ended in the last round."}
	firstToken  = &family{"time_to_first_token_seconds", "Mean wait of the requests whose first token came in the last round."}
	slotsBusy   = &family{"slots_busy", "Requests in progress."}
	slots       = &family{"slots", "Requests that can be in progress at once."}
	queued      = &family{"requests_queued", "Requests that wait for a slot."}
	kvUsed      = &family{"kv_cache_used_ratio", "Share of the KV cache that running requests hold."}
	cacheShare  = &family{"prompt_cache_hit_ratio", "Share of prompt tokens taken from a cache since llmtop began watching."}
	accepted    = &family{"draft_acceptance_ratio", "Share of drafted tokens accepted since llmtop began watching."}
	contextSize = &family{"context_tokens", "The most tokens that one request can hold."}
	modelSize   = &family{"model_bytes", "Size of the loaded model."}
	modelVRAM   = &family{"model_gpu_memory_bytes", "GPU memory that the model holds."}
	ceiling     = &family{"ceiling_tokens_per_second", "One stream's limit: memory bandwidth over the bytes read in a decode step."}
	ceilingUsed = &family{"ceiling_used_ratio", "Share of the memory bandwidth in use."}
)

var states = []monitor.State{
	monitor.Busy, monitor.Idle, monitor.Loading, monitor.Sleeping, monitor.Stalled, monitor.Unauthorized, monitor.Down, monitor.Up,
}

func serverLabels(e *monitor.Server) string { return labels("host", e.Host, "server", e.ID) }

func modelLabels(e *monitor.Server) string {
	return labels("host", e.Host, "server", e.ID, "engine", maybe.Value(e.Engine), "model", maybe.Value(e.Model))
}

// with adds labels to others.
func with(base string, pairs ...string) string {
	more := labels(pairs...)
	if base == "" || more == "" {
		return base + more
	}
	return base + "," + more
}

func (out page) addHost(h *monitor.Host) {
	l := labels("host", h.Name)
	out.flag(hostUp, l, h.Problem == nil)
	set(out, hostCPU, l, h.CPUPercent, 100)
	set(out, hostMemoryUsed, l, h.MemoryUsedBytes, 1)
	set(out, hostMemoryTotal, l, h.MemoryTotalBytes, 1)
	set(out, hostSwapUsed, l, h.SwapUsedBytes, 1)
	out.addBandwidth(hostBandwidth, l, h.Bandwidth)
	for _, n := range h.Notes {
		out.flag(note, with(l, "code", string(n.Code)), true)
	}
	for _, g := range h.GPUs {
		l := with(l, "gpu", strconv.Itoa(g.Index), "name", g.Name)
		set(out, gpuBusy, l, g.BusyPercent, 100)
		set(out, gpuMemoryUsed, l, g.MemoryUsedBytes, 1)
		set(out, gpuMemoryTotal, l, g.MemoryTotalBytes, 1)
		set(out, gpuPower, l, g.PowerWatts, 1)
		set(out, gpuTemperature, l, g.TemperatureC, 1)
		out.addBandwidth(gpuBandwidth, l, g.Bandwidth)
		if g.Throttled != nil {
			out.flag(gpuThrottled, with(l, "reason", *g.Throttled), true)
		}
	}
}

func (out page) addBandwidth(f *family, l string, b *monitor.Bandwidth) {
	if b != nil {
		out[series{family: f, labels: with(l, "source", b.Source)}] = b.GBs * 1e9
	}
}

// addServer gives what a server's models share. Only the first entry has its memory.
func (out page) addServer(e *monitor.Server) {
	l := serverLabels(e)
	// A model can be down on a server that still answers.
	answers := e.State != monitor.Down && e.State != monitor.Unauthorized
	out.flag(serverUp, l, e.Model != nil || answers)
	out.flag(serverInfo, with(l, "name", e.Name, "engine", maybe.Value(e.Engine), "version", maybe.Value(e.Version), "container", maybe.Value(e.Container)), true)
	set(out, cpu, l, e.CPUPercent, 100)
	set(out, memory, l, e.MemoryBytes, 1)
	set(out, anonymous, l, e.AnonymousBytes, 1)
	set(out, swap, l, e.SwapBytes, 1)
	set(out, memoryLimit, l, e.MemoryLimitBytes, 1)
}

func (out page) addModel(e *monitor.Server) {
	l := modelLabels(e)
	for _, s := range states {
		out.flag(state, with(l, "state", string(s)), e.State == s)
	}
	for _, n := range e.Notes {
		out.flag(note, with(l, "code", string(n.Code)), true)
	}
	for _, key := range e.Estimated {
		out.flag(estimated, with(l, "figure", string(key)), true)
	}
	if e.Verdict != nil {
		out.flag(verdict, with(l, "code", string(e.Verdict.Code)), true)
	}
	set(out, decodeRate, l, e.DecodeTokS, 1)
	set(out, streamRate, l, e.StreamTokS, 1)
	set(out, promptRate, l, e.PromptTokS, 1)
	set(out, firstToken, l, e.TTFTMs, 1000)
	set(out, slotsBusy, l, e.SlotsBusy, 1)
	set(out, slots, l, e.SlotsTotal, 1)
	set(out, queued, l, e.Queued, 1)
	set(out, kvUsed, l, e.KVUsed, 1)
	set(out, cacheShare, l, e.CacheShare, 1)
	set(out, accepted, l, e.DraftAcceptance, 1)
	set(out, contextSize, l, e.ContextTokens, 1)
	set(out, modelSize, l, e.ModelBytes, 1)
	set(out, modelVRAM, l, e.GPUMemoryBytes, 1)
	set(out, ceiling, l, e.CeilingTokS, 1)
	set(out, ceilingUsed, l, e.CeilingUsed, 1)
}
