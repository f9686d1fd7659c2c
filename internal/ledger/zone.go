package ledger

import (
	"context"
	"fmt"
	"time"
)

// zones has the name of the gateway's time zone, for a command that has no configuration.
var zones = Shelf[string]{"timezone"}

const currentZone = "current"

// PublishZone stores the gateway's time zone in the background.
func (s *Store) PublishZone(zone *time.Location) { zones.Put(s, currentZone, zone.String()) }

// Zone returns the time zone that was last published, or UTC.
func (r *Reader) Zone(ctx context.Context) (*time.Location, error) {
	all, err := zones.All(ctx, r)
	if err != nil {
		return nil, err
	}
	zone, err := time.LoadLocation(all[currentZone])
	if err != nil {
		return nil, fmt.Errorf("read the gateway's time zone: %w", err)
	}
	return zone, nil
}
