package llamaswap

import (
	"context"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
)

// Drive generates through the OpenAI API, by which llama-swap chooses the model to run.
func (Engine) Drive(c *engines.Client) engines.Driver { return driver{openai.Engine{}.Drive(c), c} }

type driver struct {
	engines.Driver
	client *engines.Client
}

func (d driver) Loaded(ctx context.Context) (residents []engines.Resident, err error) {
	processes, err := running(ctx, d.client)
	for _, p := range processes {
		if p.State == "ready" || p.State == "starting" {
			residents = append(residents, engines.Resident{Name: p.Model})
		}
	}
	return residents, err
}
