package ceiling

import "llmtop/internal/sample"

// projectorBufferBytes is a usual compute buffer for an image. It goes by the image's size more than by the projector's.
const projectorBufferBytes = 384 * mib

// draftOf is nil for a model with no draft model. A draft model has a context as long as the model's.
func draftOf(shape *sample.Shape, settings sample.Settings) *Model {
	if shape.Beside == nil || shape.Beside.Draft == nil {
		return nil
	}
	layout := settings.Layout
	settings.CacheTypeK, settings.CacheTypeV = layout.DraftCacheTypeK, layout.DraftCacheTypeV
	settings.GPULayers = layout.DraftGPULayers
	settings.Layout.Overrides, settings.Layout.ExpertLayersInRAM, settings.Layout.DenseLayersInRAM = nil, 0, 0
	return New(shape.Beside.Draft, settings)
}

// beside is what a part's device holds of a projector, adapters and a draft model.
func (p *Placement) beside(part *Part, context int64) (weights, cache, buffers float64) {
	files := p.Model.Shape.Beside
	if files == nil {
		return 0, 0, 0
	}
	if p.Model.hasProjector() && part == p.projectorDevice() {
		weights, buffers = size(files.ProjectorBytes), projectorBufferBytes
	}
	// An adapter's tensors go with the layers that they change.
	weights += size(files.AdapterBytes) * float64(part.layers) / float64(p.Model.Layers())
	if p.draft == nil {
		return weights, 0, buffers
	}
	draft := &p.draft.RAM
	for i := range p.GPUs {
		if part == &p.GPUs[i] {
			draft = &p.draft.GPUs[i]
		}
	}
	if part == &p.RAM {
		buffers += tokenBytes * size(files.Draft.Vocabulary)
	}
	if draft.stored > 0 {
		buffers += p.draft.Compute(draft, context)
	}
	return weights + draft.stored, p.draft.KV(draft, context), buffers
}

// projectorDevice is the first GPU, however few of the model's layers are there.
func (p *Placement) projectorDevice() *Part {
	if len(p.GPUs) == 0 || p.Model.Settings.Layout.ProjectorInRAM {
		return &p.RAM
	}
	return &p.GPUs[0]
}

// FilesKnown is false where the model is loaded with a file whose size is not known.
func (m *Model) FilesKnown() bool { return !m.Settings.Layout.OtherFiles || m.Shape.Beside != nil }

func (m *Model) hasProjector() bool {
	return m.Shape.Beside != nil && m.Shape.Beside.ProjectorBytes > 0
}
