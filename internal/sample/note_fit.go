package sample

// Notes on a model's memory and time.
const (
	// NoteOffGPU is the verdict on a model that runs on the CPU beside a GPU that it could use.
	NoteOffGPU NoteCode = "off_gpu"
	// NoteUnmeasurable is for a GPU whose bandwidth llmtop cannot measure.
	NoteUnmeasurable NoteCode = "unmeasurable"
	// NoteGPUMemoryHidden says why a server's memory on a GPU cannot be read.
	NoteGPUMemoryHidden NoteCode = "gpu_memory_hidden"
	// NotePromptCache warns that saved prompts can take more RAM than is left.
	NotePromptCache NoteCode = "prompt_cache"
	// NoteRepacked says that weights in RAM can show twice in a process's resident memory.
	NoteRepacked NoteCode = "repacked"
	// NoteSlower says that a model has been faster under the same load.
	NoteSlower NoteCode = "slower"
	// NoteAssumed is something that a forecast had to guess.
	NoteAssumed       NoteCode = "assumed"
	NoteNotGenerating NoteCode = "not_generating"
)
