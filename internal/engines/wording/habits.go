package wording

// Habits are how an engine keeps models and prompts, and the advice that follows from that.
// Advice is empty where none is known.
type Habits struct {
	// LoadsOnDemand is set where requests load, reload and evict models, and say how long to keep them.
	LoadsOnDemand bool
	// DropsMessages is set where a conversation that is too long loses its oldest messages.
	DropsMessages bool
	// OwnContext names the context that a model or a request can set, and that wins over the server's.
	OwnContext string
	// Each of these is the advice for one cause of a prompt being computed again.
	SlotTaken, Reloaded, CannotResume []string
	// RaiseContext is a sentence on how to fit a longer conversation.
	RaiseContext string
}

// HabitsOf is for the engine with this name in snapshots.
func HabitsOf(engine string) Habits {
	switch engine {
	case "llama-server", "llama-swap":
		return Habits{
			SlotTaken: []string{
				"Let the server save more prompts in RAM: raise --cache-ram.",
				"Or give each conversation a slot: raise --parallel, and --ctx-size with it.",
			},
			Reloaded: []string{"Keep the model loaded between turns: raise --sleep-idle-seconds, --models-max or llama-swap's ttl."},
			CannotResume: []string{
				"Check that the client does not send cache_prompt: false.",
				"For a sliding-window model, pass --swa-full. For a hybrid one, raise --ctx-checkpoints and have the client send earlier turns unchanged.",
			},
			RaiseContext: "Raise --ctx-size, or lower --parallel where the slots divide it.",
		}
	case "ollama":
		return Habits{
			LoadsOnDemand: true, DropsMessages: true, OwnContext: "num_ctx",
			SlotTaken: []string{"Give each conversation a slot: raise OLLAMA_NUM_PARALLEL."},
			Reloaded: []string{
				"Keep the model loaded: raise OLLAMA_KEEP_ALIVE, and OLLAMA_MAX_LOADED_MODELS if another model evicts it.",
				"Have all clients ask for the same num_ctx.",
			},
			CannotResume: []string{"Have the client send earlier turns unchanged, thinking included: sliding-window and hybrid models resume only near the end."},
			RaiseContext: "Raise num_ctx, or OLLAMA_CONTEXT_LENGTH.",
		}
	}
	return Habits{RaiseContext: "Give the server a longer context."}
}
