# Each concept is embedded as the mean of its templates. After an edit, run `python scripts/build_categories.py prompts`.
templates:
  - a photo of {}
  - "{}"
  - a photo of {} lying on a table
  - a blurry 3d render of {}
concepts:
  shirt: [
    a t-shirt, a shirt, a long-sleeved shirt, a polo shirt, a blouse, a sweater, a sweatshirt, a hoodie, a tank top,
    a vest, a jacket, a cardigan, a sports jersey, a tunic, a baby top, a folded shirt, a crumpled t-shirt,
    a crumpled sweater, a t-shirt hanging from one point, a robot holding up a t-shirt,
  ]
  trousers: [
    trousers, jeans, shorts, denim shorts, sweatpants, leggings, cargo shorts, swimming trunks, pyjama trousers,
  ]
  cloth: [
    a towel, a tea towel, a cloth napkin, a handkerchief, a washcloth, a microfibre cloth, a square piece of fabric,
    a rectangular piece of fabric, a folded towel,
  ]
  # Clothes whose class cannot be seen.
  fabric: [
    crumpled clothes, a heap of laundry, a crumpled piece of fabric, a piece of clothing hanging in the air,
    a hanging piece of cloth, a robot holding up a piece of cloth,
  ]
  other: [
    a hat, a baseball cap, a knitted beanie, a sun hat, a bucket hat, a winter hat, a fur hat, a beret, a fedora,
    a flat cap, a baby bonnet, a helmet, shoes, a shoe, sneakers, boots, sandals, slippers, high heels, socks,
    gloves, a belt, a necktie, a handbag, a backpack, a wallet, a suitcase, an umbrella, glasses, a wristwatch,
    jewellery, a hand, an open hand, a fist, a hand gesture, a human arm, a foot, a face, a cat, a dog, a bird,
    an animal, a teddy bear, a toy, a doll, a ball, a robot arm, a robot gripper, an industrial robot, a machine,
    a tool, scissors, a knife, a cable, a camera, a phone, a laptop, a keyboard, a computer mouse, a monitor,
    a remote control, headphones, an electric iron, a lamp, a clock, a fan, a cup, a bottle, a plate, a bowl, a pan,
    a kettle, cutlery, a can, food, fruit, bread, a vase, a plant, a flower, a book, a newspaper, a sheet of paper,
    a pen, a cardboard box, a plastic box, a plastic bag, a basket, a bucket, a coat hanger, a cushion, a sponge,
    a brush, a coin, a stone, an empty table, an empty floor, a wall, an empty room, a cluttered workshop, a chair,
    a sofa, a bed, a shelf, a door, a window, a car, a bicycle, a building, a landscape, a text document, a diagram,
    random noise,
  ]
