// Package openai speaks the OpenAI API, which most inference servers offer.
package openai

// Engine is any server that offers the OpenAI API and is of no better known kind.
type Engine struct{}

// Name is the engine's name in snapshots.
func (Engine) Name() string { return "openai" }
