- id: rice
  category: shelves
  question: Which shelf is rice kept on?
  reference: Heron
- id: beans
  category: shelves
  question: Which shelf are beans kept on?
  reference: Otter
- id: spices
  category: shelves
  question: Which shelf are spices kept on?
  reference: Magpie
- id: flour
  category: shelves
  question: Which shelf is flour kept on?
  reference: Badger
- id: stocktaking
  category: routine
  question: How often is stocktaking done?
  reference: 19 days
- id: cellar
  category: routine
  question: What temperature is the cellar kept at?
  reference: 11
- id: port
  category: routine
  question: Which port does the sync service listen on?
  reference: 7342
- id: backups
  category: routine
  question: How long are backups kept?
  reference: 43 days
- id: jars
  category: routine
  question: How many jars does a crate hold?
  reference: 27
- id: error
  category: routine
  question: Which error code reports an empty shelf?
  reference: PX-88
