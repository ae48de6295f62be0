package record

import "llmtop/internal/sample"

// Notes on a step.
const (
	NoteOtherTraffic sample.NoteCode = "other_traffic"
	NoteCachedTokens sample.NoteCode = "cached_tokens"
	NotePromptLength sample.NoteCode = "prompt_length"
	NoteShortReplies sample.NoteCode = "short_replies"
	NoteBursts       sample.NoteCode = "bursts"
	NoteSkipped      sample.NoteCode = "skipped"
	NoteCutShort     sample.NoteCode = "cut_short"
	NoteMixedSpeed   sample.NoteCode = "mixed_speed"
)

// What a sweep may do to a server, or did.
const (
	NoteEviction      sample.NoteCode = "eviction"
	NoteOptionsHidden sample.NoteCode = "options_hidden"
	NoteNotRestored   sample.NoteCode = "not_restored"
)

// A run's other limitations.
const (
	NoteAbandoned          sample.NoteCode = "abandoned"
	NoteBusyMachine        sample.NoteCode = "busy_machine"
	NoteContextChanged     sample.NoteCode = "context_changed"
	NoteEndedEarly         sample.NoteCode = "ended_early"
	NoteLengthsEstimated   sample.NoteCode = "lengths_estimated"
	NoteLlamaBench         sample.NoteCode = "llama_bench"
	NoteLlamaCLI           sample.NoteCode = "llama_cli"
	NoteModelChosen        sample.NoteCode = "model_chosen"
	NoteNoCachedTokens     sample.NoteCode = "no_cached_tokens"
	NoteNoColdStart        sample.NoteCode = "no_cold_start"
	NoteNoContext          sample.NoteCode = "no_context"
	NoteNoMemory           sample.NoteCode = "no_memory"
	NoteNoSeries           sample.NoteCode = "no_series"
	NoteNoTimings          sample.NoteCode = "no_timings"
	NoteNoUsage            sample.NoteCode = "no_usage"
	NoteOutOfTime          sample.NoteCode = "out_of_time"
	NoteOutputVaries       sample.NoteCode = "output_varies"
	NotePromptsLeftOut     sample.NoteCode = "prompts_left_out"
	NoteQualityNotMeasured sample.NoteCode = "quality_not_measured"
	NoteRoomLeft           sample.NoteCode = "room_left"
	NoteSelfReported       sample.NoteCode = "self_reported"
	NoteWarmUpFailed       sample.NoteCode = "warm_up_failed"
)

// Verdicts on a subject.
const (
	NoteOneLevel    sample.NoteCode = "one_level"
	NoteLevelsOff   sample.NoteCode = "levels_off"
	NoteStillRising sample.NoteCode = "still_rising"
	NoteDepth       sample.NoteCode = "depth"
	NoteLoad        sample.NoteCode = "load"
	NoteOverloaded  sample.NoteCode = "overloaded"
	NoteAgent       sample.NoteCode = "agent"
	NoteCacheMissed sample.NoteCode = "cache_missed"
)

// Verdicts on a flag sweep.
const (
	NoteWinner       sample.NoteCode = "winner"
	NoteNoDifference sample.NoteCode = "no_difference"
	NoteOneSetting   sample.NoteCode = "one_setting"
)
