// Package pager is the node's bounded window onto its logs.
//
//	segment file  | 1 MiB | 1 MiB | 1 MiB | ... tail |
//	windows       [-------+-]                          mapped, shared, within the budget
//	                      [-------+-]                  each overlaps the next by one span
//	cursor             [span]                          one lane's verified copy
//
// Invariants:
//   - A message is verified in the cursor's own copy of its span. Whatever
//     happens to the file afterwards, the bytes handed out are the ones checked.
//   - Windows take at most three quarters of the budget, and cursors' copies at
//     rest the other quarter, apart from those in use at this moment. Direct
//     readers, which have no windows, may also keep copies in what the windows leave.
//   - A Reader with a wake function never waits for a cold page. It loads it in
//     the background and says ErrPending.
//
// Concurrency: a Pager is safe for concurrent use. A Reader's owner serialises its calls.
package pager
