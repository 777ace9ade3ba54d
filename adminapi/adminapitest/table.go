package adminapitest

import (
	"cmp"
	"slices"
	"time"
)

// position is a record's place in a list. The sequence stands in for the
// microseconds that would tell records apart outside virtual time.
type position struct {
	nanos    int64
	sequence uint64
}

func (s *Server) nextPosition(at time.Time) position {
	s.sequence++
	return position{at.UnixNano(), s.sequence}
}

func (p position) place() position { return p }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.nanos, q.nanos), cmp.Compare(p.sequence, q.sequence))
}

type placed interface{ place() position }

// index holds records, oldest first.
type index[R placed] []R

func (x index[R]) search(p position) (int, bool) {
	return slices.BinarySearchFunc(x, p, func(r R, p position) int { return r.place().compare(p) })
}

func (x index[R]) with(r R) index[R] {
	if i, found := x.search(r.place()); !found {
		return slices.Insert(x, i, r)
	}
	return x
}

func (x index[R]) without(r R) index[R] {
	switch i, found := x.search(r.place()); {
	case !found:
		return x
	case i == 0:
		return x[1:]
	default:
		return slices.Delete(x, i, i+1)
	}
}

// table has an index for each state, so that no count or page scans the records
// of other states.
type table[S ~string, R placed] map[S]index[R]

func (t table[S, R]) move(r R, state *S, to S) {
	if *state != "" {
		t[*state] = t[*state].without(r)
	}
	*state = to
	t[to] = t[to].with(r)
}

// page is a part of a list.
type page[T any] struct {
	rows  []T
	total int
	more  bool
	// unpaged marks the reply of a server that knows neither total nor more.
	unpaged bool
}

// read returns views of up to limit records in the given states, or in any if none
// is given, that come after the cursor.
func read[S ~string, R placed, T any](t table[S, R], states []S, cursor *position, limit int, view func(R) T) page[T] {
	var p page[T]
	var sources []index[R]
	left := 0
	for state, x := range t {
		if len(states) > 0 && !slices.Contains(states, state) {
			continue
		}
		p.total += len(x)
		if cursor != nil {
			i, found := x.search(*cursor)
			if found {
				i++
			}
			x = x[i:]
		}
		left += len(x)
		sources = append(sources, x)
	}
	p.more = left > limit
	p.rows = make([]T, min(left, limit))
	for n := range p.rows {
		oldest := -1
		for i, x := range sources {
			if len(x) > 0 && (oldest < 0 || x[0].place().compare(sources[oldest][0].place()) < 0) {
				oldest = i
			}
		}
		p.rows[n] = view(sources[oldest][0])
		sources[oldest] = sources[oldest][1:]
	}
	return p
}
