package awssim

// ShareImage adds a copy of an image that another account owns and has shared with this one, and returns its id.
func (s *Sim) ShareImage(sourceID, owner, name string, tags map[string]string) (string, error) {
	defer s.lock()()
	source, err := find(imageKind, s.images, sourceID)
	if err != nil {
		return "", err
	}
	shared := *source
	shared.resource = s.newResource(imageKind, tags)
	shared.Name, shared.owner, shared.created = name, owner, s.now()
	s.addImage(&shared)
	return shared.id, nil
}
