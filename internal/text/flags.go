package text

import (
	"slices"
	"strings"
	"sync"
)

// harmlessFlags take a value that is no secret: a file, a model, a device or a mode. A flag
// that takes a number, or on or off, needs no entry. Dashes and underscores are the same to servers.
var harmlessFlags = wordSet(`
	-m --model -md --model-draft --spec-draft-model -mm --mmproj -mv --model-vocoder -a --alias --tags
	-hf -hfr --hf-repo -hff --hf-file -hfd -hfrd --hf-repo-draft --spec-draft-hf -hfv -hfrv --hf-repo-v -hffv --hf-file-v
	-dr --docker-repo --lora --lora-scaled --control-vector --control-vector-scaled --models-dir --models-preset
	--host --api-prefix --path --media-path --slot-save-path --log-file --log-format --api-key-file
	--ssl-cert-file --ssl-key-file --chat-template-file --grammar-file -jf --json-schema-file
	-lcs --lookup-cache-static -lcd --lookup-cache-dynamic --reasoning-format --pooling --attention --rope-scaling
	--samplers --sampler-seq --sampling-seq --spec-type --numa -lm --load-mode -o --output -oe --output-err
	-ngl --gpu-layers --n-gpu-layers -ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl
	-ot --override-tensor -otd --override-tensor-draft --spec-draft-override-tensor -sm --split-mode
	-dev --device -devd --device-draft --spec-draft-device -mmdev --mmproj-device --rpc
	-ctk --cache-type-k -ctv --cache-type-v -ctkd --cache-type-k-draft --spec-draft-type-k
	-ctvd --cache-type-v-draft --spec-draft-type-v --kv-cache-type --cpu-mask -Cb --cpu-mask-batch -C

	--model-path --served-model-name --tokenizer --tokenizer-path --tokenizer-mode --revision --download-dir
	--dtype --kv-cache-dtype -q --quantization --load-format --config-format --task --runner --convert --model-impl
	--tool-call-parser --reasoning-parser --attention-backend --sampling-backend --grammar-backend
	--distributed-executor-backend --scheduling-policy --schedule-policy --generation-config --log-level --uds
	--speculative-algorithm --speculative-draft-model-path --speculative-model --root-path --trust-remote-code

	-config --config -listen --listen --gpus --name --network --net --ipc --runtime --memory --shm-size -v --volume`)

// harmlessWords stand alone: modes, subcommands, and programs that run another.
var harmlessWords = wordSet(`on off auto true false yes no none all default
	serve server bench cli run runner exec env sh bash python python3 docker podman taskset numactl nice
	llama llama-server llama-cli llama-bench ollama vllm sglang`)

func wordSet(words string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for word := range strings.FieldsSeq(words) {
			set[word] = true
		}
		return set
	})
}

var (
	// A single dash can have its value glued on, as in -pS3cret, so such a name is short or all in lower case.
	flagName = Pattern(`^(?:--[A-Za-z][\w.-]{0,63}|-[A-Za-z]{1,5}|-[a-z]+(?:[-_][a-z]+)+|-config|-listen|--)$`)
	// The value of such a flag or variable is hidden even if it is a number.
	secretOwner = Pattern(`(?i)(?:keys?|token|secret|password|passwd|[-_]pass|pwd|[-_]pin|auth|authorization|credentials?|connect[-_]code|prompt)$|^-(?:hft|sys)$`)
	// Numbers come with units, in lists and ranges, and as placeholders of a sweep.
	numbers      = Pattern(`^(?:[-+]?(?:\d{0,12}\.?\d{1,12}(?:e-?\d\d?)?(?:[kKmMgG](?:i?B)?|m?s)?|\{\w+\})(?:[,:/x+-]|$))+$`)
	variableName = Pattern(`^[A-Z][A-Z0-9_]*$`)
	// These tune a library or a server.
	harmlessVariable = Pattern(`^(?:(?:GGML|OMP|MKL|HSA|NCCL)_\w+|\w+_VISIBLE_DEVICES|LD_LIBRARY_PATH|OLLAMA_KV_CACHE_TYPE|VLLM_ATTENTION_BACKEND)$`)
	filePath         = Pattern(`^[\w.~+@-]*(?:/[\w.+:@-]+)+/?$|^[\w.+-]+\.(?:py|sh|ya?ml)$`)
	modelFile        = Pattern(`^[\w.~+@/-]+\.(?:gguf|safetensors|llamafile)$`)
)

// ScrubArgs returns a command line's arguments as they may be shown and stored. It keeps the names of
// flags, numbers, and the values of flags known to be harmless. Any other value can be a secret, and is hidden.
func ScrubArgs(args []string) []string {
	out := make([]string, len(args))
	// owner is the flag whose values these are, and values counts them.
	owner, values := "", 0
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		// A key can begin with a dash. A flag with two is taken for one all the same, as some are switches.
		awaitsSecret := values == 0 && isSecret(owner) && !strings.HasPrefix(arg, "--")
		switch {
		case !flagName().MatchString(name) || awaitsSecret:
			out[i] = scrubWord(owner, values, arg)
			values++
		case joined:
			owner, values = name, 1
			out[i] = name + "=" + scrubValue(name, value)
		default:
			owner, values = name, 0
			out[i] = name
		}
	}
	return out
}

// ScrubCommand is ScrubArgs for a command line that has its program, after any variables.
func ScrubCommand(words []string) []string {
	out := ScrubArgs(words)
	program := slices.IndexFunc(words, func(word string) bool { return word != "env" && !strings.Contains(word, "=") })
	if program >= 0 && !slices.ContainsFunc(words[:program+1], func(word string) bool { return strings.HasPrefix(word, "-") }) {
		out[program] = Scrub(words[program])
	}
	return out
}

func isHarmless(flag string) bool { return harmlessFlags()[strings.ReplaceAll(flag, "_", "-")] }

// IsSecretFlag reports whether a word is the name of a flag that takes a key or the like.
func IsSecretFlag(word string) bool { return flagName().MatchString(word) && isSecret(word) }

func isSecret(owner string) bool {
	isSwitch := strings.HasSuffix(owner, "-cache-prompt") || strings.HasSuffix(owner, "-display-prompt") || owner == "--verbose-prompt"
	return owner != "" && !isSwitch && !isHarmless(owner) && secretOwner().MatchString(owner)
}

// scrubWord takes a word that is no flag. position counts the words between it and the last flag.
func scrubWord(owner string, position int, word string) string {
	name, value, assigns := strings.Cut(word, "=")
	isVariable := assigns && strings.Trim(value, "=") != "" && variableName().MatchString(name)
	isValue := owner != "" && position == 0
	switch {
	case isSecret(owner): // vLLM takes several keys after one flag
		return hidden
	case isValue && owner == "-c" && strings.Contains(word, " "): // as in sh -c
		return strings.Join(ScrubCommand(unquoteAll(shellWord().FindAllString(word, -1))), " ")
	case isValue && isHarmless(owner):
		return Scrub(word)
	case isVariable && harmlessVariable().MatchString(name) && !isSecret(name):
		return name + "=" + Scrub(value)
	case isVariable:
		flag := "--" + strings.ToLower(strings.TrimPrefix(name, "LLAMA_ARG_"))
		return name + "=" + scrubValue(flag, value)
	case !isValue && filePath().MatchString(word):
		return Scrub(word)
	}
	return scrubValue("", word)
}

func scrubValue(flag, value string) string {
	switch {
	case isSecret(flag):
		return hidden
	case value == "", harmlessWords()[value], numbers().MatchString(value):
		return Clean(value)
	case isHarmless(flag), modelFile().MatchString(value):
		return Scrub(value)
	}
	return hidden
}

// A word of a shell: bare characters and quoted stretches, with no space outside them.
var (
	shellWord = Pattern(`(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+`)
	quoting   = Pattern(`'([^']*)'|"([^"]*)"|\\(.)`)
)

func unquoteAll(quoted []string) []string {
	words := make([]string, len(quoted))
	for i, word := range quoted {
		words[i] = quoting().ReplaceAllString(strings.ReplaceAll(word, `"$HOME"`, "~"), "$1$2$3")
	}
	return words
}

// ScrubCommandLine is ScrubCommand for a line that is quoted for a shell, as a run holds it.
func ScrubCommandLine(line string) string {
	quoted := shellWord().FindAllString(line, -1)
	words := unquoteAll(quoted)
	for i, shown := range ScrubCommand(words) {
		if shown != words[i] {
			quoted[i] = "'" + strings.ReplaceAll(shown, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
