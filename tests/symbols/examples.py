"""Source in each language, marked as test_languages.py describes."""

PYTHON = """\
LIMIT = 3  # <- constant LIMIT
cache: dict = {  # <- variable cache 2
}
type Pair[T] = tuple[T, T]  # <- type Pair

@register(  # <- class Shape 18
    "shape")
class Shape:
    sides = 0

    @property  # <- method Shape.area 3
    def area(self):
        return 0

    @area.setter  # <- method Shape.area 2
    def area(self, value): ...

    class Corner:  # <- class Shape.Corner 6
        if True:
            async def turn(self):  # <- method Shape.Corner.turn 4
                def step():  # <- function Shape.Corner.turn.step 2
                    local = 1
                return step
    # about what follows

try:
    def load(): pass  # <- function load
except ImportError:
    def load(): pass  # <- function load
"""

GO = """\
package server

const Port = 80 // <- constant Port

var (
	low, high = 1, 2 // <- variable low
	_, _      = 3, 4
)

type (
	ID    = string // <- type ID
	Count int      // <- type Count
)

// Server serves.
type Server[T any] struct { // <- struct Server 3
	items []T
}

type Starter interface { // <- interface Starter 3
	Start() error // <- method Starter.Start
}

func (s *Server[T]) Start() error { // <- method Server.Start 5
	type state int // <- type Server.Start.state
	const local = 1
	return nil
}

func (Count) String() string { return "" } // <- method Count.String

func Map[A, B any](a A) (b B) { return } // <- function Map
func init() {} // <- function init
func init() {} // <- function init
"""

TYPESCRIPT = """\
export const LIMIT = 3; // <- constant LIMIT
let count = 0; // <- variable count
export type Id = string; // <- type Id
export enum Color { Red } // <- enum Color
export declare function ambient(): void; // <- function ambient

export interface Store { // <- interface Store 3
  get(key: { nested(): void }): string; // <- method Store.get
}

export function parse(text: string): number; // <- function parse
export function parse(text: unknown) { // <- function parse 4
  const local = 1;
  const helper = async <T>(value: T) => value; // <- function parse.helper
}

@Component({}) // <- class Panel 12
export abstract class Panel<T> {
  size = 1;
  constructor(private id: Id) {} // <- method Panel.constructor
  @Input() // <- method Panel.open 4
  // between
  @Other()
  open(): void {}
  abstract close(): void; // <- method Panel.close
  onClick = () => {}; // <- method Panel.onClick
  get title() { return ""; } // <- method Panel.title
}

namespace Outer.Inner { // <- namespace Outer.Inner 3
  export function f() {} // <- function Outer.Inner.f
}
declare module "plugin" {} // <- namespace plugin
"""

TSX = """\
export const Button = ({ label }: Props) => ( // <- function Button 3
  <button onClick={() => go()}>{label}</button>
);
const Boxed = memo(() => <Button<string> label="a" />); // <- constant Boxed
export default function () { // <- function default 3
  return <></>;
}
"""

JAVASCRIPT = """\
var legacy = function () {}; // <- function legacy
function* ids() {} // <- function ids
const View = () => <p>hi</p>; // <- function View
const Anonymous = class {}; // <- class Anonymous

const api = { // <- constant api 4
  get() {}, // <- method api.get
  "put": () => {}, // <- method api.put
};

export default class { // <- class default 4
  static #secret() {} // <- method default.#secret
  handle = () => {}; // <- method default.handle
}

function Queue() {} // <- function Queue
Queue.prototype.push = function () {}; // <- function Queue.push
module.exports.drain = () => {}; // <- function drain
"""

RUST = """\
pub const LIMIT: usize = 3; // <- constant LIMIT
static mut COUNT: u8 = 0; // <- variable COUNT
type Id = u32; // <- type Id

/// A stack.
#[derive(Debug)] // <- struct Stack 4
/// More about it.
#[repr(C)]
pub struct Stack<T>(Vec<T>);

impl<T> Stack<T> { // <- impl Stack 6
    #[inline] // <- method Stack.push 4
    pub async fn push(&mut self) {
        fn grow() {} // <- function Stack.push.grow
    }
}

impl<'a, T> Shape for &'a mut self::Stack<T> { // <- impl Stack 3
    type Unit = u8; // <- type Stack.Unit
}

trait Shape { // <- trait Shape 3
    fn area(&self) -> u8; // <- method Shape.area
}

enum Side { Left } // <- enum Side
macro_rules! twice { () => {} } // <- macro twice

#[cfg(test)] // <- module tests 4
mod tests {
    fn r#match() {} // <- function tests.match
}
"""

JAVA = """\
package demo;

/** An account. */
@Entity // <- class Account 19
public class Account<T> {
    private static final int LIMIT = 3; // <- constant Account.LIMIT
    private int size;

    Account() {} // <- constructor Account.Account
    void add(int one) {} // <- method Account.add

    @Override // <- method Account.add 6
    void add(int one, int two) {
        new Runnable() {
            public void run() {} // <- method Account.add.run
        };
    }

    enum State { // <- enum Account.State 3
        OPEN // <- constant Account.State.OPEN
    }
}

interface Ledger { // <- interface Ledger 3
    int total(); // <- method Ledger.total
}

record Point(int x) { // <- record Point 3
    Point {} // <- constructor Point.Point
}
"""

EXAMPLES = {
    "example.py": PYTHON,
    "example.go": GO,
    "example.ts": TYPESCRIPT,
    "example.tsx": TSX,
    "example.js": JAVASCRIPT,
    "example.rs": RUST,
    "example.java": JAVA,
}
