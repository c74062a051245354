# category -> value -> phrases. In a phrase, (a|b) is a choice. The longest matching phrase wins, and a hyphen is a space.
# A word that is in no phrase rejects its instruction. Misspellings are accepted only where they are listed.

# Words that do not change the fold.
opener:  # Only at the start of a clause.
  request: "(can|could|would|will) you|(do you think you could|is it possible to|would you be able to)|(would|could) you be so kind as to"
  mind: "(would|do) you mind"
  gerund: "(start|start off|begin|continue|finish|finish off|end) by|try|how about"
  plain: >-
    hey|hi|hi there|hello|good (morning|afternoon|evening)|ok|okay|alright|all right|great|good|so|robot|foldline|you|
    (i want|i need|i'd like|id like|i would like) you to|let's|lets|let us|go ahead and|go on and|try (to|and)|
    you (should|can|must|may|need to|have to)|(time|it's time) to|help me|secondly|third|thirdly|
    yes|go ahead|be a dear and|to (start|begin)
filler:
  request: "please|pls|plz|kindly"
  plain: >-
    thanks|thx|thank you|alone|(thanks|thank you) (a lot|so much|very much)|many thanks|and (thanks|thank you)|cheers|for (me|us)|just|simply|
    if you (can|could|would|please)|(very|really|) (neatly|nicely|properly|carefully|evenly|gently|slowly|quickly|tidily)|
    smoothly|exactly|precisely|nice and (neat|neatly|flat|tidy|slow|slowly)|(with|using) (both|one|two|your|both your) (hand|hands|arms)|
    on the table|all the way|completely|fully|flat|straight|straight away|one at a time|one after the other|one by one|
    like in a shop|the usual way|as usual|for (the drawer|storage)
  only: "only"
  sequence: "now|next|also|too|as well"
  second: "second"
  right now: "right now|right away"
  first: "first|firstly|first of all"
  last: "finally|lastly|last|last of all|to finish"

separator:
  comma: ",|:"
  period: ".|!"
  question: "?"
  and: "and|&|+|plus"
  semicolon: ";"
  then: "then|after that|afterwards|afterward|followed by|(when|once) (that's|that is|you're|you are|) done"
  before: "before"
  after: "after"

verb:
  fold: "fold|fodl|flod|crease|do the (whole|usual|full) fold"
  halve: "halve|double|(make|do) a half fold|half fold"
  quarter: "quarter"
  tuck: "tuck"
  flip: "flip|turn|lay"
  bring: "bring"
  move: "move|pull|carry|put|place|draw|drag|swing|get|drop"
  lift: "take|lift"
  grasp: "grab|pick up|pick (it|them) up|pick|grasp|pinch|hold|grip|take hold of"
  align: "match|line up|align"
  cover: "cover"
  do: >-
    do|next is|(start|begin|continue|finish) with|(do the same|do the same thing|same|the same|same thing|repeat that|repeat|likewise) (with|for|on)
  causative: "have|give|i want|i need|i'd like|i would like|(make|do) a"
gerund:
  fold: "folding"
  tuck: "tucking"
  bring: "bringing"
  move: "moving|lifting|taking|pulling|putting|placing|laying"
participle:
  fold: "folded|a (neat|full|proper|quick|nice|) fold"
copula:
  goes: "goes|go|should go|(needs|need|has|have) to go|going|coming"
  folded: "(should|must|needs to|need to|has to|have to) be folded|(needs|need) folding"
link:
  so: "so that"
  with: "with"
  by: "by"

# A complete clause.
idiom:
  refine: >-
    (tidy|neaten|straighten|even|fix|correct|adjust|improve|refine|touch|clean) (up|out|) (the|that) (last|previous|) fold|
    (tidy|neaten|straighten) (it|the fold|the last fold) up|(tidy|neaten|straighten) it|
    make (the fold|the last fold|it) (neat|neater|tidier|straighter|more even|cleaner)|
    (line up|align|match up|square up|straighten|straighten up|tidy|tidy up|neaten) the (corners|edges)|
    (fix|straighten|adjust|correct) the (stray|loose|crooked|) (corner|edge|end)|
    put the (stray|loose|) corner where it belongs|(pull|move|bring) the corner into place|
    the (fold|corner) is (crooked|off|uneven|messy|sticking out) , (fix|straighten|correct|adjust) it|
    fold it (more neatly|better)
  mirror: "mirror that fold"
  repeat: "do (it|that) (again|once more|one more time)|repeat|repeat that"

preposition:
  to: "to|towards|toward|into|→|->"
  onto: >-
    onto|on to|on top of|to (meet|match|touch)|
    (until|till|so|so that) (it|they) (meet|meets|touch|touches|reach|reaches|lies on|lie on|covers|cover|lines up with)
  meets: >-
    meets|meet|meeting|touches|touch|touching|reaches|reach|(lines|line) up with|matches|covers|
    (lies|lie|lands|land|is|are|sits|sit|ends up|end up|rests) (on|at|over|across|on top of)|(is|are) level with
  at: "on|at|(that is|that's|which is) on"
  from: "from|going from|(starting|beginning) (from|at)"
  of: "of"
particle:
  in: "in|inward|inwards|inside|to the inside"
  over: "over|across"
  back: "back"
  away: "away"
  together: "together"
  halfway: "halfway|half way|halfway (in|across|over)"
direction:
  top: "up|upward|upwards"
  bottom: "down|downward|downwards"
  left: "leftward|leftwards"
  right: "rightward|rightwards"
amount:
  half: "(in|into) (half|halves|two|2|two halves)|in hlaf|in the half"
  quarters: "(in|into) (quarters|four|fourths|4)"
count:
  again: "again|once more|once again|one more time|a second time"
  once: "once"
  twice: "twice|two times|2 times"
axis:
  lengthwise: "lengthwise|lengthways|length (wise|ways)|longways|the long way|along its length|(down|along) the (middle|centre|center) (line|)"
  crosswise: "crosswise|crossways|widthwise|widthways|width (wise|ways)|the short way|along its width"
  vertical: "vertically|vertical"
  horizontal: "horizontally|horizontal"
  sideways: "sideways|from side to side"
  perpendicular: "the other way"
  diagonal: "diagonally|diagonal|(along|on) the diagonal|(in|into|to make) a triangle"
  corner: "at the corner"

determiner:
  the: "the|teh|its"
  this: "this|that|these|those"
  my: "my|our|the (whole|entire)"
  one: "a|an"
  both: "both|both (the|of the|of its)|the two|the 2"
  all: "all|all (the|of the)"
  four: "all (four|4)|the four|all four of the"
  each: "each|every|each of the"
  other: "(the|) (other|opposite|remaining)|the (second|next)"
possessive:
  s: "'s"
one:
  one: "one"
position:
  left: "left|leftmost|left hand|lefthand"
  right: "right|rightmost|right hand|righthand"
  top: "top|upper|topmost"
  bottom: "bottom|lower"
adjective:  # Only before a garment.
  plain: >-
    red|blue|white|black|green|grey|gray|yellow|pink|purple|orange|brown|navy|beige|dark|light|big|large|small|little|striped|
    plain|checked|fluffy|soft|clean|new|old|nice|lovely|favourite|favorite|cotton|wool|linen|denim|sleeveless|
    (long|short) (sleeve|sleeved)|pair of
noun:
  pronoun: "it|them|everything"
  garment: >-
    shirt|t shirt|tshirt|tee|tee shirt|polo|polo shirt|sweater|jumper|pullover|hoodie|vest|tank top|blouse|sweatshirt|
    trousers|pants|jeans|shorts|(bath|hand|tea|kitchen|dish|beach|) towel|napkin|
    cloth|garment|fabric|thing|piece|item|laundry|clothes|washing
  sleeve: "(shirt|side|) sleeve|sleve|sleev|slevee|arm|cuff"
  sleeves: "(shirt|) sleeves|sleves|arms|cuffs"
  leg: "(trouser|pant|pants|) leg"
  side: "side|edge|half|end|part"
  sides: "sides|edges"
  corner: "corner"
  corners: "corners"
  shoulder: "shoulder"
  hem corner: "hem corner"
  top edge: "shoulders|waist|far (edge|side)"
  top trim: "collar|neck|neckline|waistband|straps"
  bottom edge: "hem|hems|hemline|hem line|(trouser|pant|) legs|ankles|leg ends|(bottoms|ends) of the legs|near (edge|side)|(trouser|pant) cuffs"
  middle: "(middle|centre|center) (line|)|midline|centreline|centerline|halfway line"
  body: "body|chest|torso|front|main body|the inside"

# Words outside the grammar whose rejection has a specific reason.
rejected:
  is a negation: >-
    not|no|never|don't|dont|doesn't|needn't|can't|cannot|won't|shouldn't|mustn't|neither|nor|without|except|avoid|skip|leave|keep
  makes it a question: "how|why|what|which|where|who|did|does"
  makes it conditional: "if|unless|when|whenever|until|while|maybe|perhaps|or|later|tomorrow"
  is a correction: "sorry|oops|actually|instead|rather|but|wait|i mean|cancel|scratch that"
  is an amount other than a half or quarters: "thirds|three|eighths|slightly|a (bit|little bit|third)|partly|cm|mm|inch|inches"
