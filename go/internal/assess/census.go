package assess

// Census counts the pods that a job has ever had, in constant space. A pod that it counted and that is no longer
// there was lost, whether or not anybody saw it go.
type Census struct {
	Total int32
	// Newest is the latest creation time seen, and AtNewest the number of pods created in that second.
	Newest   int64
	AtNewest int32
}

func (c Census) including(members []member) Census {
	next := Census{Total: c.Total, Newest: c.Newest}
	var inSameSecond int32
	for i := range members {
		created := members[i].pod.CreationTimestamp.Unix()
		if created == c.Newest {
			inSameSecond++
		} else if created > c.Newest {
			next.Total++
		}
		if created > next.Newest {
			next.Newest, next.AtNewest = created, 0
		}
		if created == next.Newest {
			next.AtNewest++
		}
	}
	next.Total = max(next.Total+max(0, inSameSecond-c.AtNewest), int32(len(members))) //nolint:gosec // pods fit
	if next.Newest == c.Newest {
		next.AtNewest = max(next.AtNewest, c.AtNewest)
	}
	return next
}
