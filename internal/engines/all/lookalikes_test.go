package all

import (
	"testing"

	"llmtop/internal/maybe"
)

// The pages follow examples/server of ik_llama.cpp, and llama.cpp/server/server.cpp of llamafile before 0.10.
func TestForksOfOlderBuildsShowTheirSlots(t *testing.T) {
	for fork, pages := range map[string]map[string]string{
		"ik_llama.cpp": {
			"/props": `{"system_prompt":"","model_alias":"/m/qwen.gguf","model_path":"/m/qwen.gguf",` +
				`"default_generation_settings":{"n_ctx":4096},"total_slots":2,"n_ctx":8192}`,
			"/slots": `[{"id":0,"id_task":7,"state":1,"prompt":"p","next_token":{"has_next_token":true,"n_decoded":30}},` +
				`{"id":1,"id_task":-1,"state":0,"next_token":{"has_next_token":true,"n_decoded":0}}]`,
		},
		"llamafile": {
			"/props": `{"user_name":"","assistant_name":"","default_generation_settings":{"n_ctx":4096},"total_slots":2}`,
			"/slots": `[{"id":0,"task_id":7,"state":1,"prompt":"p","next_token":{"has_next_token":true,"num_tokens_predicted":30}},` +
				`{"id":1,"task_id":-1,"state":0,"next_token":{"has_next_token":true,"num_tokens_predicted":0}}]`,
		},
	} {
		pages["/v1/models"] = `{"data":[{"id":"/m/qwen.gguf","owned_by":"llamacpp"}]}`
		w := watch(t, serve(t, pages), "llama-server")
		if m := onlyModel(t, w); m.Name != "qwen" || m.File != "/m/qwen.gguf" || !m.Metered {
			t.Errorf("%s: %s", fork, asJSON(m))
		}
		slots := activity(t, w, "qwen").Slots
		if len(slots) != 2 || !slots[0].Busy || maybe.Value(slots[0].Task) != 7 || slots[0].Decoded != 30 || slots[1].Busy {
			t.Errorf("%s: %s", fork, asJSON(slots))
		}
	}
}

func TestImitatorGetsNeitherTheNameNorTheAdviceOfAnother(t *testing.T) {
	const (
		props   = `{"total_slots":1,"chat_template":"","default_generation_settings":{"n_ctx":4096}}`
		running = `{"models":[{"name":"m","size":1}]}`
	)
	for owner, pages := range map[string]map[string]string{
		"tabbyAPI":  {"/props": props},
		"koboldcpp": {"/props": props, "/api/ps": running},
		"lemonade":  {"/api/ps": running},
		"docker":    {"/api/ps": running},
	} {
		pages["/v1/models"] = cards(owner)
		m := onlyModel(t, watch(t, serve(t, pages), "openai"))
		if noted(m.Notes, "--") || noted(m.Notes, "runner") {
			t.Errorf("%s is told: %v", owner, m.Notes)
		}
	}
}

func TestOriginalsKeepTheirNames(t *testing.T) {
	watch(t, serve(t, map[string]string{"/api/ps": `{"models":[]}`, "/v1/models": cards("library")}), "ollama")
	watch(t, serve(t, map[string]string{"/api/ps": `{"models":[]}`}), "ollama")
	watch(t, serve(t, map[string]string{"/v1/models": cards("vllm-frontend-rs")}), "vllm")
}
