// Package memo is a bounded cache that forgets what has not been used lately.
package memo

// Cache holds at most twice its limit of entries. It is an LRU of two generations, which costs a
// hit no more than a map does. The zero Cache needs only its Limit.
type Cache[K comparable, V any] struct {
	Limit      int
	young, old map[K]V
}

// Get returns an entry, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	value, ok := c.young[key]
	if !ok {
		if value, ok = c.old[key]; ok {
			c.Put(key, value)
		}
	}
	return value, ok
}

// Put adds or replaces an entry.
func (c *Cache[K, V]) Put(key K, value V) {
	if len(c.young) >= c.Limit {
		c.Age()
	}
	if c.young == nil {
		c.young = map[K]V{}
	}
	c.young[key] = value
}

// Age forgets the entries that have not been used since the last Age.
func (c *Cache[K, V]) Age() { c.young, c.old = nil, c.young }

// Delete forgets an entry.
func (c *Cache[K, V]) Delete(key K) {
	delete(c.young, key)
	delete(c.old, key)
}
