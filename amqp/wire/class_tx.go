package wire

// The methods of class tx.
const (
	IDTxSelect     MethodID = 90<<16 | 10
	IDTxSelectOk   MethodID = 90<<16 | 11
	IDTxCommit     MethodID = 90<<16 | 20
	IDTxCommitOk   MethodID = 90<<16 | 21
	IDTxRollback   MethodID = 90<<16 | 30
	IDTxRollbackOk MethodID = 90<<16 | 31
)

var txMethods = []methodType{
	typeOf[TxSelect]("tx.select"),
	typeOf[TxSelectOk]("tx.select-ok"),
	typeOf[TxCommit]("tx.commit"),
	typeOf[TxCommitOk]("tx.commit-ok"),
	typeOf[TxRollback]("tx.rollback"),
	typeOf[TxRollbackOk]("tx.rollback-ok"),
}

// TxSelect makes a channel transactional.
type TxSelect struct{ noArguments }

// ID implements [Method].
func (*TxSelect) ID() MethodID { return IDTxSelect }

// TxSelectOk answers [TxSelect].
type TxSelectOk struct{ noArguments }

// ID implements [Method].
func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }

// TxCommit commits the channel's publishes and settlements.
type TxCommit struct{ noArguments }

// ID implements [Method].
func (*TxCommit) ID() MethodID { return IDTxCommit }

// TxCommitOk answers [TxCommit].
type TxCommitOk struct{ noArguments }

// ID implements [Method].
func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }

// TxRollback abandons the channel's publishes and settlements.
type TxRollback struct{ noArguments }

// ID implements [Method].
func (*TxRollback) ID() MethodID { return IDTxRollback }

// TxRollbackOk answers [TxRollback].
type TxRollbackOk struct{ noArguments }

// ID implements [Method].
func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }
