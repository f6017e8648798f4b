package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Slots is a set of workers by their numbers, such as "0-3,5". That stays short in a job of any size.
type Slots string

// These bound the text. The workers beyond it are left out, and those of an outage follow as the first are replaced.
const maxSlots, maxOutageSlots = 100, 2000

// SlotOf returns the number at the end of a pod's name.
func SlotOf(pod string) (int, bool) {
	slot, err := strconv.Atoi(pod[strings.LastIndex(pod, "-")+1:])
	return slot, err == nil
}

// SlotsOf returns the set of the named pods.
func SlotsOf(pods []string) Slots { return slotsWithin(maxSlots, pods) }

// OutageSlotsOf has more room than SlotsOf, since a report has only one outage.
func OutageSlotsOf(pods []string) Slots { return slotsWithin(maxOutageSlots, pods) }

func slotsWithin(limit int, pods []string) Slots {
	var slots []int
	for _, pod := range pods {
		if slot, numbered := SlotOf(pod); numbered {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	var text string
	for len(slots) > 0 && len(text) < limit {
		run := 1
		for run < len(slots) && slots[run] <= slots[run-1]+1 {
			run++
		}
		if text += fmt.Sprint(",", slots[0]); slots[run-1] > slots[0] {
			text += fmt.Sprint("-", slots[run-1])
		}
		slots = slots[run:]
	}
	return Slots(strings.TrimPrefix(text, ","))
}

// Has reports whether a worker is in the set.
func (s Slots) Has(slot int) bool {
	for run := range strings.SplitSeq(string(s), ",") {
		first, last, isRange := strings.Cut(run, "-")
		if !isRange {
			last = first
		}
		low, err := strconv.Atoi(first)
		if high, _ := strconv.Atoi(last); err == nil && low <= slot && slot <= high {
			return true
		}
	}
	return false
}
