package catalog

// Of returns the head that the snapshot holds for a server.
func (h *Heads) Of(id string) Head { return h.byID[id] }
