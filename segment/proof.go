package segment

// proof is what the records after a gap say about how much had been synced.
type proof struct {
	records     int
	syncedIndex uint64
	sealFile    *File
	sealOffset  int64
}

func gatherProof(files []*File, from int64) (*proof, error) {
	p := new(proof)
	for _, file := range files {
		for r, err := range file.RecordsFrom(from) {
			if err != nil {
				return nil, err
			}
			if r.Kind != KindGap {
				p.records++
			}
			p.syncedIndex = max(p.syncedIndex, r.Synced)
			if r.Kind == KindSeal {
				p.sealFile, p.sealOffset = file, r.Offset
			}
		}
		from = 0
	}
	return p, nil
}

// covers reports whether the bytes at an offset, which follow the entry with
// the given index, had been synced.
func (p *proof) covers(file *File, offset int64, index uint64) bool {
	if p.syncedIndex > index {
		return true
	}
	return p.sealFile != nil && (p.sealFile.Number > file.Number || p.sealFile == file && p.sealOffset > offset)
}

// chooseStart returns the file at which a replay begins: the last with a whole
// checkpoint, or the one before it if a power cut may have torn that one's end.
func chooseStart(files []*File) (int, error) {
	for i := len(files) - 1; i > 0; i-- {
		follows := files[i-1].Number+1 == files[i].Number && files[i-1].Generation == 0
		usable, standsAlone, err := inspectStart(files[i], follows)
		switch {
		case err != nil:
			return 0, err
		case usable && standsAlone:
			return i, nil
		case usable:
			if usable, _, err = inspectStart(files[i-1], false); usable {
				return i - 1, err
			}
			return i, err
		}
	}
	return 0, nil
}

// inspectStart reports whether a file has a whole checkpoint, and whether it is
// known that the previous file was synced to its end.
func inspectStart(file *File, followsAnother bool) (usable, standsAlone bool, err error) {
	if file.Generation > 0 {
		return false, false, nil
	}
	standsAlone = !followsAnother
	checkpoint := checkpointReader{skims: true}
	var baseIndex uint64
	var independent, holed bool
	for r, err := range file.Records() {
		switch {
		case err != nil:
			return false, false, err
		case r.Kind == KindHeader:
			header, _ := decodeHeader(r.Payload) // The scan has checked it.
			independent = header.Independent
		case !usable && r.Kind == KindGap:
			holed = true
		case !usable && r.Kind == KindCheckpoint:
			usable, baseIndex = checkpoint.add(r), r.Index
			// A hole may be a tear, which cuts the whole file, so the previous one is needed.
			standsAlone = standsAlone || usable && independent && !holed
		case usable && (r.Synced > baseIndex || r.Kind == KindSeal):
			standsAlone = true
		}
		if usable && standsAlone {
			break
		}
	}
	return usable, standsAlone, nil
}
