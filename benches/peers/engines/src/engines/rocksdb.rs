//! RocksDB with bloom filters, a block cache, pinned gets and no compression.

use anyhow::{Context, Result};
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, DB, DBCompressionType, DataBlockIndexType, Options,
    ReadOptions, WriteBatch, WriteOptions,
};

use super::{Engine, EngineName, Key, Mode, SEPARATED_FROM_BYTES, Setup};

/// About what a key and the pointer to its blob take in a table.
const POINTER_ROW_BYTES: usize = 32;

pub struct Rocksdb {
    database: DB,
    names: Vec<String>,
    read: ReadOptions,
    write: WriteOptions,
}

impl Rocksdb {
    fn family(&self, tenant: usize) -> Result<&ColumnFamily> {
        self.database.cf_handle(&self.names[tenant]).context("a column family is missing")
    }
}

/// RocksDB's authors advise blob files of a memtable's size, tables that are smaller by the ratio of key to value,
/// and a first level of about ten tables. Blobs share the block cache, so the budget stays the same.
fn separate_values(options: &mut Options, setup: &Setup, cache: &Cache) -> Result<()> {
    let value_bytes =
        setup.value_bytes.context("this row does not state the size of its values")?;
    let table_bytes = (setup.memtable_bytes() * POINTER_ROW_BYTES / value_bytes) as u64;
    options.set_enable_blob_files(true);
    options.set_min_blob_size(SEPARATED_FROM_BYTES.into());
    options.set_blob_file_size(setup.memtable_bytes() as u64);
    options.set_enable_blob_gc(true);
    options.set_blob_cache(cache);
    options.set_target_file_size_base(table_bytes);
    options.set_max_bytes_for_level_base(10 * table_bytes);
    Ok(())
}

impl Engine for Rocksdb {
    fn open(setup: &Setup) -> Result<Self> {
        let mut table = BlockBasedOptions::default();
        table.set_bloom_filter(10.0, false);
        table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
        let cache = Cache::new_hyper_clock_cache(setup.cache_bytes(), 0);
        table.set_block_cache(&cache);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.increase_parallelism(
            i32::try_from(std::thread::available_parallelism()?.get())?.max(2),
        );
        options.set_compression_type(DBCompressionType::None);
        options.set_write_buffer_size(setup.memtable_bytes());
        options.set_block_based_table_factory(&table);
        if setup.engine == EngineName::RocksdbSeparated {
            separate_values(&mut options, setup, &cache)?;
        }
        let names: Vec<_> = setup.tenant_names().collect();
        let database = DB::open_cf_with_opts(
            &options,
            &setup.dir,
            names.iter().map(|name| (name, options.clone())),
        )?;
        let mut write = WriteOptions::default();
        write.set_sync(setup.mode == Mode::Sync);
        Ok(Self { database, names, read: ReadOptions::default(), write })
    }

    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        Ok(self
            .database
            .get_pinned_cf_opt(self.family(tenant)?, key, &self.read)?
            .is_some_and(|value| check(&value)))
    }

    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.database.put_cf_opt(self.family(tenant)?, key, value, &self.write)?)
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        Ok(self.database.delete_cf_opt(self.family(tenant)?, key, &self.write)?)
    }

    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let mut cursor = self.database.raw_iterator_cf(self.family(tenant)?);
        cursor.seek(from);
        for left in (0..limit).rev() {
            let Some((key, value)) = cursor.item() else { break };
            visit(key, value);
            if left > 0 {
                cursor.next();
            }
        }
        Ok(cursor.status()?)
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (key, value) in rows {
            batch.put_cf(self.family(tenant)?, key, value);
        }
        Ok(self.database.write(batch)?)
    }

    fn settle(&self) -> Result<()> {
        for tenant in 0..self.names.len() {
            self.database.compact_range_cf(self.family(tenant)?, None::<&[u8]>, None::<&[u8]>);
        }
        Ok(self.database.flush_wal(true)?)
    }

    fn close(self) -> Result<()> {
        Ok(self.database.flush_wal(true)?)
    }
}
