package llama

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// The default port was 8080 until about build 11669.
const (
	defaultPort    = 9931
	oldDefaultPort = 8080
)

// Launch implements engines.Engine.
func (Engine) Launch(args, env []string) (engines.Launch, bool) {
	l, options, ok := program(args)
	f := engines.Flags{Args: options, Env: env}
	if !ok || f.Has("--help", "-h", "--usage", "--version", "--list-devices", "--cache-list", "-cl", "--completion-bash") {
		return engines.Launch{}, false
	}
	l.Meter = engines.MeterHTTP
	l.Port = f.Port("--port", "LLAMA_ARG_PORT")
	l.Prefix = strings.TrimSuffix(f.Value("--api-prefix", "LLAMA_ARG_API_PREFIX"), "/")
	l.TLS = f.Value("--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE") != ""
	l.Key, _, _ = strings.Cut(f.Value("--api-key"), ",")
	l.File = f.Value("-m", "--model", "LLAMA_ARG_MODEL")
	l.LogFile = f.Value("--log-file", "LLAMA_ARG_LOG_FILE", "LLAMA_LOG_FILE")
	l.Settings = settings(f)
	alias, _, _ := strings.Cut(f.Value("-a", "--alias", "LLAMA_ARG_ALIAS"), ",")
	l.Model = cmp.Or(modelName(alias, l.File), downloadName(f), l.Model)
	readHosts(f.Value("--host", "LLAMA_ARG_HOST"), &l)
	seconds := f.Int("--sleep-idle-seconds")
	if seconds != nil && *seconds > 0 {
		l.SleepAfter = time.Duration(*seconds) * time.Second
	}
	return l, true
}

// program knows llama-server under each name that it is shipped by, and returns its options.
func program(args []string) (l engines.Launch, options []string, ok bool) {
	if len(args) == 0 {
		return l, nil, false
	}
	l.DefaultPorts = []int{defaultPort, oldDefaultPort}
	name, options := path.Base(args[0]), args[1:]
	switch {
	case strings.HasPrefix(name, "llama-server"):
		if strings.Contains(args[0], "lmstudio/") || strings.Contains(args[0], "lm-studio/") {
			l.Product, l.Managed = "LM Studio", true
		}
		return l, options, true
	case name == "com.docker.llama-server":
		l.Product, l.Managed = "Docker Model Runner", true
		return l, options, true
	case name == "llama":
		command := engines.Positional(options)
		if command != "serve" && command != "server" {
			return l, nil, false
		}
		return l, options[1:], true
	}
	return llamafile(args)
}

var (
	// A llamafile is a portable executable, which mostly runs as the first argument of this loader.
	apeLoader = text.Pattern(`^\.?ape(-[\w.]+)?$`)
	// It is the bare program, or one that holds a model and is named for it.
	bareLlamafile = text.Pattern(`^llamafile(-v?\d[\w.-]*)?$`)
)

func llamafile(args []string) (l engines.Launch, options []string, ok bool) {
	if len(args) > 1 && strings.Contains(args[0], "ape") && apeLoader().MatchString(path.Base(args[0])) {
		args = args[1:]
	}
	name := path.Base(args[0])
	model, holdsModel := strings.CutSuffix(name, ".llamafile")
	bare := strings.HasPrefix(name, "llamafile") && bareLlamafile().MatchString(name)
	if !holdsModel && !bare {
		return l, nil, false
	}
	f := engines.Flags{Args: args[1:]}
	onlyTerminal := f.Has("--cli", "--chat", "-p", "--prompt", "-f", "--file") && !f.Has("--server")
	l = engines.Launch{Product: "llamafile", DefaultPorts: []int{oldDefaultPort}}
	if holdsModel {
		l.Model = text.Clean(model)
	}
	return l, f.Args, !onlyTerminal
}

// downloadName is the name of a model that the server fetches itself, and so has no -m for.
func downloadName(f engines.Flags) string {
	repository := f.Value("-hf", "-hfr", "--hf-repo", "-dr", "--docker-repo", "LLAMA_ARG_HF_REPO", "LLAMA_ARG_DOCKER_REPO")
	if repository != "" {
		return text.Clean(repository)
	}
	// The rest of a URL can hold a signature.
	url, _, _ := strings.Cut(f.Value("-mu", "--model-url", "LLAMA_ARG_MODEL_URL"), "?")
	if strings.HasSuffix(url, ".gguf") {
		return modelName("", url)
	}
	return ""
}

// readHosts takes a list of addresses and sockets. An address is the better way in: it shows callers, and has a port to go by.
func readHosts(list string, l *engines.Launch) {
	var hosts []string
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		switch {
		case strings.HasSuffix(entry, ".sock"):
			l.OtherSockets = append(l.OtherSockets, entry)
		case entry != "":
			hosts = append(hosts, entry)
		}
	}
	switch {
	case len(hosts) > 0:
		l.Host, l.OtherHosts = hosts[0], hosts[1:]
	case len(l.OtherSockets) > 0:
		l.Socket, l.OtherSockets = l.OtherSockets[0], l.OtherSockets[1:]
	}
}

func settings(f engines.Flags) sample.Settings {
	s := sample.Settings{
		Flags:       text.ScrubArgs(f.Args),
		Context:     f.Int("-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"),
		Parallel:    f.Int("-np", "--parallel", "LLAMA_ARG_N_PARALLEL"),
		GPULayers:   f.Int("-ngl", "--gpu-layers", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS"),
		CacheRAMMiB: f.Int("-cram", "--cache-ram", "LLAMA_ARG_CACHE_RAM"),
		CacheTypeK:  text.Clean(f.Value("-ctk", "--cache-type-k", "LLAMA_ARG_CACHE_TYPE_K")),
		CacheTypeV:  text.Clean(f.Value("-ctv", "--cache-type-v", "LLAMA_ARG_CACHE_TYPE_V")),
		SplitMode:   text.Clean(f.Value("-sm", "--split-mode", "LLAMA_ARG_SPLIT_MODE")),
		CPUExperts: f.Has("-cmoe", "--cpu-moe", "LLAMA_ARG_CPU_MOE") ||
			f.Value("-ncmoe", "--n-cpu-moe", "LLAMA_ARG_N_CPU_MOE", "-ot", "--override-tensor") != "",
		Speculative: drafts(f),
	}
	readLoadMode(f, &s)
	readPool(f, &s)
	readLayout(f, &s)
	return s
}

func drafts(f engines.Flags) bool {
	model := f.Value(draftFileFlag...) + f.Value(draftRepoFlag...)
	kinds := strings.Split(f.Value("--spec-type", "LLAMA_ARG_SPEC_TYPE"), ",")
	anyKind := slices.ContainsFunc(kinds, func(kind string) bool { return kind != "" && kind != "none" })
	return model != "" || anyKind || f.Has("--spec-default", "--fim-qwen-7b-spec", "--fim-qwen-14b-spec")
}

// readLoadMode takes --load-mode, or the switches that older builds have in its place.
func readLoadMode(f engines.Flags, s *sample.Settings) {
	mode := f.Value("-lm", "--load-mode", "LLAMA_ARG_LOAD_MODE")
	if slices.Contains([]string{"auto", "none", "mmap", "mlock", "mmap+mlock", "dio"}, mode) {
		s.LoadMode = mode
		s.NoMmap = mode == "none" || mode == "mlock" || mode == "dio"
		s.Mlock = strings.HasSuffix(mode, "mlock")
		return
	}
	mapped, told := f.Switch([]string{"--mmap", "LLAMA_ARG_MMAP"}, []string{"--no-mmap", "LLAMA_ARG_NO_MMAP"})
	s.NoMmap = told && !mapped
	s.Mlock = f.Has("--mlock", "LLAMA_ARG_MLOCK")
}

// readPool works out whether the slots share one KV cache, and its size. A slot's own context
// does not tell that: it is capped by --kv-unified-per-slot, and by what the model was trained on.
func readPool(f engines.Flags, s *sample.Settings) {
	const (
		automaticSlots = 4
		padding        = 256
		largest        = 1 << 31
	)
	unified, _ := f.Switch([]string{"-kvu", "--kv-unified", "LLAMA_ARG_KV_UNIFIED"}, []string{"-no-kvu", "--no-kv-unified"})
	slots := int64(automaticSlots)
	automatic := s.Parallel == nil || *s.Parallel < 1
	if !automatic {
		slots = min(*s.Parallel, largest)
	}
	// An automatic number of slots beats --no-kv-unified.
	s.SharedPool = automatic || unified
	var tokens int64
	perSlot := f.Int("--kv-unified-per-slot", "LLAMA_ARG_KV_UNIFIED_PER_SLOT")
	switch {
	case s.Context != nil:
		tokens = *s.Context
	case perSlot != nil:
		tokens = slots * min(*perSlot, largest)
	}
	if s.SharedPool && tokens > 0 && tokens < largest {
		s.PoolTokens = new((tokens + padding - 1) / padding * padding)
	}
}
